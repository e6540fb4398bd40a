package podplugin

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestBadFlagsAreNamed(t *testing.T) {
	for flags, want := range map[string]string{
		"": "<nil>",
		"--webhook-port=1 --webhook-url=https://a/b/ --host-port-range=7-7": "<nil>",

		"--webhook-port=1":                             "need each other",
		"--webhook-url=https://a":                      "need each other",
		"--webhook-port=65536 --webhook-url=https://a": "from 1 to 65535",
		"--webhook-port=1 --webhook-url=http://a":      "https URL",
		"--webhook-port=1 --webhook-url=a:9443":        "https URL",
		"--webhook-port=1 --webhook-url=https://a?b":   "https URL",
		"--webhook-port=1 --webhook-url=https://u@a":   "https URL",
		"--host-port-range=9-8":                        "the lower one first",
		"--host-port-range=0-8":                        "from 1 to 65535",
		"--host-port-range=1-65536":                    "from 1 to 65535",
		"--host-port-range=7000":                       "two ports",
	} {
		options, fs := NewOptions(), pflag.NewFlagSet("", pflag.ContinueOnError)
		fs.SetOutput(io.Discard)
		options.AddFlags(fs)
		err := fs.Parse(strings.Fields(flags))
		if got := fmt.Sprint(errors.Join(append(options.Validate(), err)...)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", flags, got, want)
		}
	}
}
