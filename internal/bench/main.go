// Bench runs mcpdiag and its peers side by side, and prints their CPU time as
// a Markdown table of ratios against targets.
//
//	go run . [-rounds N] [-cpuprofile FILE] [GROUP]...
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
)

// groups lists the benchmarks. Each has a file of its own.
var groups = map[string]func(rounds int) ([]row, error){
	"request": requestGroup,
	"checks":  checksGroup,
	"probe":   probeGroup,
	"analyze": analyzeGroup,
	"scale":   scaleGroup,
}

// row compares one cost of ours with a peer's. Less is better.
type row struct {
	work, peer   string
	unit         string
	ours, theirs float64
	target       float64 // the least that theirs/ours should be
}

func (r row) String() string {
	ratio, verdict := r.theirs/r.ours, "met"
	if ratio < r.target {
		verdict = "**missed**"
	}
	return fmt.Sprintf("| %s | %s | %.2f %s | %.2f %s | %.2fx | %gx | %s |",
		r.work, r.peer, r.ours, r.unit, r.theirs, r.unit, ratio, r.target, verdict)
}

func main() {
	log.SetFlags(0)
	rounds := flag.Int("rounds", 9, "rounds to take the median of")
	profile := flag.String("cpuprofile", "", "write a CPU profile, labelled by variant, to this `file`")
	flag.Parse()
	if err := run(flag.Args(), max(1, *rounds), *profile); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(names []string, rounds int, profile string) (err error) {
	all := slices.Sorted(maps.Keys(groups))
	if len(names) == 0 {
		names = all
	}
	for _, name := range names {
		if groups[name] == nil {
			return fmt.Errorf("no group %q: choose from %s", name, strings.Join(all, ", "))
		}
	}
	if scratch, err = os.MkdirTemp("", "mcpdiag-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s, %s/%s, %d CPUs, median of %d rounds\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), rounds)
	fmt.Println("| Work | Peer | mcpdiag | Peer's cost | Ratio | Target | |\n|---|---|--:|--:|--:|--:|---|")
	for _, name := range names {
		rows, err := groups[name](rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		for _, r := range rows {
			fmt.Println(r)
		}
	}
	return nil
}
