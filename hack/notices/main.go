// Command notices prints the licence notices of all that third parties contribute to a program and its image: Go, the
// Go modules that are linked on any of the platforms, the dashboard's npm packages, and the CA certificates.
// It runs in the root of the repository.
//
//	go run ./hack/notices ./cmd/fleetlens linux/amd64 darwin/arm64
package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Vite writes this file from the packages that it bundles.
const dashboardNotices = "internal/ui/dist/assets/licenses.md"

const certificatesModule = "golang.org/x/crypto/x509roots/fallback"

const certificatesNotice = `The image's /etc/ssl/certs/ca-certificates.crt is derived from certdata.txt of Mozilla's NSS, by way of the
Go module above. It is subject to the terms of the Mozilla Public License, v. 2.0, which is at
https://mozilla.org/MPL/2.0/. Its source is lib/ckfw/builtins/certdata.txt in https://hg.mozilla.org/projects/nss.`

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: notices PACKAGE OS/ARCH...")
		os.Exit(2)
	}
	if err := write(os.Stdout, os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// notice is the text of one licence file, under a title that says whose it is.
type notice struct{ title, text string }

func write(w io.Writer, program string, platforms []string) error {
	notices, err := goNotices(program, platforms)
	if err != nil {
		return err
	}
	dashboard, err := os.ReadFile(dashboardNotices)
	if err != nil {
		return err
	}
	certificates, err := runGo(nil, "-C", filepath.Join("hack", "image"), "list", "-m", certificatesModule)
	if err != nil {
		return err
	}
	notices = append(notices, notice{"The dashboard's npm packages", string(dashboard)}, notice{"CA certificates: " + certificates, certificatesNotice})

	rule := strings.Repeat("=", 80)
	for _, n := range notices {
		if _, err := fmt.Fprintf(w, "%s\n%s\n%s\n\n%s\n\n", rule, n.title, rule, strings.TrimRight(n.text, "\n")); err != nil {
			return err
		}
	}
	return nil
}

func runGo(env []string, args ...string) (string, error) {
	var problem strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &problem
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w: %s", strings.Join(args, " "), err, strings.TrimSpace(problem.String()))
	}
	return strings.TrimSpace(string(out)), nil
}
