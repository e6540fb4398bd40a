package server

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func TestHistoryFlagsAreReadOrRefusedWithTheCause(t *testing.T) {
	for flags, want := range map[string]string{
		"--history-dir=h --history-retention=1d12h --history-size=1G": "",
		"--history-dir=h --history-retention=7":                       "such as 90m, 36h or 7d",
		"--history-dir=h --history-retention=-1d":                     "such as 90m, 36h or 7d",
		"--history-dir=h --history-retention=0s":                      "at least 1s",
		"--history-dir=h --history-size=10GB":                         "such as 500Mi",
		"--history-dir=h --history-size=1":                            "at least 1Mi",
		"--history-dir=history_options.go":                            "is a file",
		"--history-dir=~/h":                                           "write $HOME",
		"--history-size=1Gi":                                          "need --history-dir",
	} {
		o, fs := NewHistoryOptions(), pflag.NewFlagSet("", pflag.ContinueOnError)
		fs.SetOutput(io.Discard)
		o.AddFlags(fs)
		err := fs.Parse(strings.Fields(flags))
		if err == nil {
			err = errors.Join(o.Validate()...)
		}
		if want == "" && (err != nil || o.Retention != days(36*time.Hour) || o.Size.Value() != 1e9) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %+v, %v; want %q", flags, o, err, want)
		}
	}
}
