package harness

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Metric sums the server's samples of a name that have all the given labels, each written like `member="m1"`. It
// fails if there is none.
func (s *Server) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	text, err := s.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	return sumSamples(text, name, labels)
}

func sumSamples(text, name string, labels []string) (float64, error) {
	sum, found := 0.0, false
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		if slices.ContainsFunc(labels, func(label string) bool {
			return !strings.Contains(line, "{"+label) && !strings.Contains(line, ","+label)
		}) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, err
		}
		sum, found = sum+value, true
	}
	if !found {
		return 0, fmt.Errorf("there is no metric %s with labels %v", name, labels)
	}
	return sum, nil
}
