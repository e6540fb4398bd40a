package compat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/test/harness"
)

var (
	// flagHelp matches the start of a flag's help: its shorthand, its name, its type and its value when it is bare.
	flagHelp = regexp.MustCompile(`(?m)^(?:  (-\w), |      )(--[\w-]+)(?: ([^\s\[]+))?(?:\[=(.*?)\])?(?:  |$)`)
	// flagDefault matches the end of a flag's help.
	flagDefault = regexp.MustCompile(`(?m).*\(default (.*)\)$`)
)

// addCommand adds a command, its flags and its subcommands, as its help and its completion describe them.
func (f facts) addCommand(t *testing.T, command string) facts {
	name := "fleetlens" + command
	f.add(name)
	help := string(fleetlens(t, command+" --help"))
	usages := flagHelp.Split(help, -1)[1:]
	for i, match := range flagHelp.FindAllStringSubmatch(help, -1) {
		flag, value := name+" "+match[2], ""
		if found := flagDefault.FindStringSubmatch(usages[i]); found != nil {
			value = found[1]
		}
		f.add(flag, "type="+cmp.Or(match[3], "bool"), "default="+value)
		if match[1] != "" {
			f.add(flag, "shorthand="+match[1])
		}
		if match[4] != "" {
			f.add(flag, "bare="+match[4])
		}
	}
	if !strings.Contains(help, name+" [command]") || command == " help" { // help completes to every other command
		return f
	}
	cmd, _ := program(t, admin.HostConfig(), append(strings.Fields("__complete"+command), "")...)
	for line := range strings.Lines(string(output(t, cmd))) {
		if subcommand, _, described := strings.Cut(line, "\t"); described {
			f.addCommand(t, command+" "+subcommand)
		}
	}
	return f
}

func TestCommandsKeepTheirFlags(t *testing.T) {
	hold(t, "flags.txt", facts{}.addCommand(t, ""), nothingLost)
}

func TestJSONOutputKeepsItsShape(t *testing.T) {
	today := facts{}
	for name, line := range map[string]string{
		"search":         "search -k pods --column node=object.spec.nodeName --limit 3",
		"search grouped": "search -k pods --column cpu=podRequest(object,'cpu') --group-by cluster",
		"search objects": "search -k namespaces --field-selector metadata.name=default --include-object",
		"tree":           "tree deploy/web@m1 -n default",
		"drift":          "drift deploy",
		"problems":       "problems",
		"images":         "images",
		"capacity":       "capacity",
		"capacity node":  "capacity --by node",
		"capacity ns":    "capacity --by namespace",
		"status":         "status",
		"status one":     "status m1",
		"grant":          "grant alice --role view --cluster m1 -n default --dry-run",
		"join":           "join m3 --member-context only --dry-run",
		"nodes patch":    "nodes patch --all --label pool=a --annotation note=a --taint a=b:NoSchedule --capacity example.com/a=1 --cordon --dry-run",
	} {
		for values := json.NewDecoder(bytes.NewReader(fleetlens(t, line+" -o json"))); values.More(); {
			var printed any
			harness.Must(t, values.Decode(&printed))
			today.addTypes(name+" ", printed)
		}
	}
	// An included object's shape is Kubernetes' to keep.
	for _, path := range today.subjects() {
		if strings.Contains(path, ".object.") && !strings.HasSuffix(path, ".object.metadata.name") {
			delete(today, path)
		}
	}
	hold(t, "json.txt", today, nothingLost)
}

func TestCommandsKeepTheirExitCodes(t *testing.T) {
	dependOnSource(t)
	for line, want := range map[string]int{
		"version":                              0,
		"no-such-command":                      1,
		"search --no-such-flag":                1,
		"search no-such-text":                  0,
		"tree deploy/no-such-name":             1,
		"nodes patch no-such-node@m1 --cordon": 0,
		"nodes patch -l no=such --cordon":      1,
		"drift deploy/web":                     0,
		"drift deploy/web --exit-code":         1,
		"drift ns/kube-public --exit-code":     0,
		"drift deploy/web --exit-code -c m1":   2,
		"drift no-such-kind --exit-code":       2,
		"local -- no-such-program":             127,
		"local -- expr 1 +":                    2, // the command's own, for an expression that is cut short
	} {
		cmd, _ := program(t, admin.HostConfig(), strings.Fields(line)...)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("fleetlens %s ended with %s, and must exit with %d:\n%s", line, cmd.ProcessState, want, out)
		}
	}
}

func TestAnInterruptedCommandExitsWith130(t *testing.T) {
	dependOnSource(t)
	client := make(chan *os.Process, 1)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // until then, the server does not notice that the client has gone
		_ = (<-client).Signal(os.Interrupt)
		<-r.Context().Done()
	}))
	defer silent.Close()
	cmd, _ := program(t, &rest.Config{Host: silent.URL}, "search")
	harness.Must(t, cmd.Start())
	client <- cmd.Process
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("an interrupted fleetlens search ended with %v, and must exit with 130", err)
	}
}
