package cli

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/fleet"
)

func TestKubeconfigIsSetInTheShellsOwnWay(t *testing.T) {
	for _, c := range []struct{ goos, shell, prompt, path, want string }{
		{"linux", "/bin/bash", "", "/home/o'neil/f", `export KUBECONFIG='/home/o'\''neil/f'`},
		{"darwin", "/opt/bin/fish", "", "/o'neil/f", `set -gx KUBECONFIG '/o\'neil/f'`},
		{"linux", "/bin/tcsh", "", "/f", `setenv KUBECONFIG '/f'`},
		{"windows", "", "", `C:\o'neil\f`, `$env:KUBECONFIG = 'C:\o''neil\f'`},
		{"windows", "", "$P$G", `C:\a b\f`, `set "KUBECONFIG=C:\a b\f"`},
		{"windows", "/usr/bin/bash.exe", "$P$G", `C:\f`, `export KUBECONFIG='C:\f'`},
	} {
		env := map[string]string{"SHELL": c.shell, "PROMPT": c.prompt}
		if got := setKubeconfig(c.path, c.goos, func(name string) string { return env[name] }); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestStatusLineIsDrawnLateAndErasedBeforeTheAnswer(t *testing.T) {
	var out bytes.Buffer
	p, now := newProgress(&out, &completeness{}), fleet.Loading{Members: 3, Objects: 120, Busy: [][2]string{{"eu", "logging in"}}}
	p.Waiting(true)
	p.members.began = time.Now().Add(time.Hour)
	p.draw(now, 80)
	if out.Len() > 0 {
		t.Errorf("a short wait drew %q", &out)
	}
	p.members.began = time.Now().Add(-time.Hour)
	p.draw(now, 30)
	p.Waiting(false)
	p.draw(now, 30)
	if want := "\r2 of 3 clusters, 120 objec...\r\r" + strings.Repeat(" ", 29) + "\r"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
	if got := membersLine(now, 4200*time.Millisecond); got != "2 of 3 clusters, 120 objects, 4s; waiting for eu (logging in)" {
		t.Errorf("got %q", got)
	}
}

func TestIncompleteAnswerDecidesTheExitCodeOnlyOnRequest(t *testing.T) {
	for _, c := range []struct {
		required, partial bool
		err               error
		want              int
	}{
		{false, true, nil, 0}, {false, true, &exitError{code: 7}, 7}, {true, false, nil, 0}, {true, false, errors.New("no"), 1},
		{true, true, nil, 3}, {true, true, errors.New("not found"), 3}, {true, true, &exitError{code: 7}, 3}, {true, true, &exitError{code: 143}, 143},
	} {
		check := &completeness{required: c.required}
		check.partial.Store(c.partial)
		if got := Report(t.Context(), &bytes.Buffer{}, check.verdict(c.err)); got != c.want {
			t.Errorf("%+v: exit code %d", c, got)
		}
	}
}

func TestHelpListsConnectionFlagsApart(t *testing.T) {
	for _, command := range []string{"problems", "status", "ui", "join", "nodes patch"} {
		streams, _, out, _ := genericiooptions.NewTestIOStreams()
		root := NewCommand(streams)
		root.SetArgs(append(strings.Fields(command), "--help"))
		if err := root.Execute(); err != nil {
			t.Fatal(err)
		}
		own, connection, _ := strings.Cut(out.String(), "Connection flags")
		if strings.Contains(own, "--client-key") || !strings.Contains(own, "--help") || !strings.Contains(connection, "--client-key") {
			t.Errorf("%s:\n%s", command, out)
		}
	}
}

func TestRedirectIsWhereASnapCanReadIt(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	if got := redirectFolder(); got != "" {
		t.Errorf("without Snaps it is in %q", got)
	}
	if err := os.Mkdir(filepath.Join(home, "snap"), 0o700); err != nil {
		t.Fatal(err)
	}
	if got := redirectFolder(); got != home {
		t.Errorf("with Snaps it is in %q", got)
	}
}
