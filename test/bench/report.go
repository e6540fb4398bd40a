package main

import (
	"fmt"
	"io"
	"log"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// row is one target, or one comparison that has none.
type row struct {
	name, members, measured, baseline, ratio, target, verdict string
}

func (r row) String() string {
	return "| " + strings.Join([]string{r.name, r.members, r.measured, r.baseline, r.ratio, r.target, r.verdict}, " | ") + " |"
}

func (b *bench) add(members fmt.Stringer, r row) {
	r.members = members.String()
	b.rows = append(b.rows, r)
	log.Print(r)
}

func (b *bench) print(w io.Writer) {
	fmt.Fprintf(w, "%s/%s, %d CPUs, %s.", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	if b.scale != 1 {
		fmt.Fprintf(w, " Sizes are scaled by %g, and the targets are not.", b.scale)
	}
	fmt.Fprint(w, "\n\n| case | members × pods | Fleetlens | baseline | ratio | target | result |\n|---|---|---|---|---|---|---|\n")
	for _, r := range b.rows {
		fmt.Fprintln(w, r)
	}
	fmt.Fprint(w, "\nReal members are kube-apiservers. Generated ones run inside the benchmark, and stream generated pods.\n")
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

const (
	kilobyte = 1e3
	megabyte = 1e6
	gigabyte = 1e9
)

func ratio[T ~int64](a, b T) float64 { return float64(a) / float64(b) }

func times(ratio float64) string { return fmt.Sprintf("%.2f×", ratio) }

// speedup words how much faster than a baseline something is.
func speedup(measured, baseline time.Duration) string {
	if measured > baseline {
		return times(ratio(measured, baseline)) + " slower"
	}
	return times(ratio(baseline, measured)) + " faster"
}

func size(bytes int64) string {
	switch n := float64(bytes); {
	case n >= gigabyte:
		return fmt.Sprintf("%.2f GB", n/gigabyte)
	case n >= megabyte:
		return fmt.Sprintf("%.0f MB", n/megabyte)
	default:
		return fmt.Sprintf("%.2f KB", n/kilobyte)
	}
}

func span(d time.Duration) string {
	switch {
	case d >= time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	case d >= time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1e3)
	}
	return fmt.Sprintf("%.1f µs", d.Seconds()*1e6)
}

// count writes a number with its thousands apart.
func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}
