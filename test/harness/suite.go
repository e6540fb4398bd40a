package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// RunSuite is the TestMain of a package whose tests share a fleet. It starts the fleet, calls prepare, runs the tests
// and closes the fleet. After a failure it keeps the logs, prints their folder and exits with code 1.
func RunSuite(m *testing.M, options Options, prepare func(context.Context, *Fleet) error) {
	flag.Parse()
	if RunsNoTest() {
		os.Exit(m.Run())
	}
	if err := runSuite(m, options, prepare); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M, options Options, prepare func(context.Context, *Fleet) error) error {
	ctx := context.Background()
	fleet, err := Start(ctx, options)
	if err != nil {
		return err
	}
	if err = prepare(ctx, fleet); err == nil && m.Run() != 0 {
		err = errors.New("tests failed")
	}
	if err != nil {
		fleet.KeepLogs()
		err = fmt.Errorf("%w\nlogs are in %s", err, fleet.Dir)
	}
	return errors.Join(err, fleet.Close())
}

// RunsNoTest reports whether go test was given -list, or a -run that matches nothing in this package. Neither needs
// a fleet. When in doubt it says no.
func RunsNoTest() bool {
	if flag.Lookup("test.list").Value.String() != "" {
		return true
	}
	tests, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	if tests == "" || strings.Contains(subtests, "|") { // "A/x|B" also runs B
		return false
	}
	// testing.M does not tell its tests, so the test binary is asked for them.
	matches, err := exec.Command(os.Args[0], "-test.list="+tests).Output()
	return err == nil && len(matches) == 0
}
