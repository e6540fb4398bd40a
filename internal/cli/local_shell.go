package cli

import (
	"path/filepath"
	"strings"
)

// setKubeconfig returns the command that sets KUBECONFIG in the user's shell.
func setKubeconfig(path, goos string, getenv func(string) string) string {
	shell := strings.TrimSuffix(filepath.Base(getenv("SHELL")), ".exe")
	switch {
	case goos == "windows" && getenv("SHELL") == "" && getenv("PROMPT") != "": // cmd.exe sets that, and PowerShell does not
		return `set "KUBECONFIG=` + path + `"`
	case goos == "windows" && getenv("SHELL") == "", shell == "pwsh":
		return "$env:KUBECONFIG = '" + strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’").Replace(path) + "'"
	case shell == "fish":
		return "set -gx KUBECONFIG '" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(path) + "'"
	}
	quoted := "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	if shell == "csh" || shell == "tcsh" {
		return "setenv KUBECONFIG " + quoted
	}
	return "export KUBECONFIG=" + quoted
}
