package analyzer

import "strings"

// betweenSteps parts the steps in [Advice.Settle]. A single line break comes before a step's command.
const betweenSteps = "\n\n"

// Steps divides Settle into the things to try. A step may end with a command, on a line of its own.
func (a Advice) Steps() []string {
	if a.Settle == "" {
		return nil
	}
	return strings.Split(a.Settle, betweenSteps)
}

// SetSteps sets Settle to a list of things to try.
func (a *Advice) SetSteps(steps []string) { a.Settle = strings.Join(steps, betweenSteps) }
