package probe

import (
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// Flag is an option of the probe command as the user gave it. One that was repeated appears once for each value.
type Flag struct {
	Name, Value string
	IsSwitch    bool // it takes no value
}

// command returns the user's command. Whatever may be secret is left to a variable.
func (r *runner) command(sh *script) string {
	words := []string{"mcpdiag", "probe", sh.url(r.given, r.given.User != nil)}
	given := map[string]int{}
	for _, f := range r.Flags {
		given[f.Name]++
		name, field, _ := strings.Cut(f.Value, ":")
		isArgs := f.Name == "args" || f.Name == "slow-args"
		value := shellescape.Quote(f.Value)
		switch {
		case f.IsSwitch && f.Value == "true":
			words = append(words, "--"+f.Name)
			continue
		case f.IsSwitch, f.Name == "save": // another run must not replace the evidence of this one
			continue
		case f.Name == "header" && !strings.HasPrefix(f.Value, "@") && !isIndirect(field):
			value = shellescape.Quote(name+": ") + sh.variable(name)
		case isArgs && !isIndirect(f.Value), f.Name != "header" && !isArgs && strings.Contains(f.Value, "://"):
			value = sh.variable(numbered(f.Name, given[f.Name]))
		}
		words = append(words, "--"+f.Name, value)
	}
	return strings.Join(words, " ")
}

// numbered tells the nth value of a repeated flag from the first.
func numbered(name string, n int) string {
	if n == 1 {
		return name
	}
	return fmt.Sprintf("%s_%d", name, n)
}

// isIndirect reports whether a value only says where the secret is.
func isIndirect(value string) bool {
	value = strings.TrimSpace(value)
	return strings.HasPrefix(value, "@") || strings.HasPrefix(value, "env:")
}

// withRedis words the step that settles a suspected fault of the store. Its last line is the command.
func (r *runner) withRedis() string {
	var sh script
	command := r.command(&sh) + ` --redis "$REDIS_URL"`
	others := ""
	if len(sh.variables) > 0 {
		others = fmt.Sprintf(" Set %s as in this run.", strings.Join(sh.variables, ", "))
	}
	return "If the store is Redis, set REDIS_URL to its address, such as redis://localhost:6379." + others +
		" Then run this, with one more --redis for each replica:\n" + command
}
