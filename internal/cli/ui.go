package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/ui"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func newUICommand(streams genericiooptions.IOStreams) *cobra.Command {
	c, d, team := newReader(streams), &dashboard{IOStreams: streams}, &teamFlags{}
	alone := c.reading(func(ctx context.Context, _ []string) error {
		root, scope, err := c.root()
		if err != nil {
			return err
		}
		d.scope = cmp.Or(d.scope, scope)
		return d.run(ctx, root)
	})
	c.options.ForCommand = false
	c.Namespace = nil // the page has a filter for that
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Open the dashboard of a fleet",
		Long: `Serve the dashboard on 127.0.0.1, and open it in a browser.

It reaches the fleet with your kubeconfig, so it can do what you can. The link that it prints works once.
If the current context leads to no fleet, it shows the clusters of your kubeconfig.

With --oidc-issuer-url it serves a team: people sign in at your provider, and each can do what they may.`,
		Example: `  # The whole fleet, or the current context's scope
  fleetlens ui

  # Without the means to change anything
  fleetlens ui --scope view

  # For a team, behind a proxy that ends TLS; the chart does this with dashboard.enabled
  fleetlens ui --url https://fleet.example.com --bind-address 0.0.0.0 --session-namespace fleetlens-sessions \
    --oidc-issuer-url https://id.example.com --oidc-client-id fleetlens --oidc-client-secret-file secret --impersonate`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed(issuerFlag) {
				return team.run(cmd, c.client, d)
			}
			if err := team.checkUnused(); err != nil {
				return err
			}
			return alone(cmd, args)
		},
	}
	cmd.Flags().StringVar(&d.scope, "scope", "", "The scope to show. The default is the context's, or else all. For a team, the only scope to offer.")
	team.addFlags(cmd.Flags())
	d.addFlags(cmd.Flags(), "")
	c.bindMembers(cmd)
	c.addConnectionFlags(cmd)
	return cmd
}

// dashboard is what the commands that serve one share.
type dashboard struct {
	genericiooptions.IOStreams
	scope string
	port  int
	open  bool
	// redirect is the file that leads a browser to the first link. It is set before anything is served.
	redirect string
}

func (d *dashboard) addFlags(flags *pflag.FlagSet, prefix string) {
	flags.IntVar(&d.port, prefix+"port", ui.DefaultPort, "The dashboard's port on 127.0.0.1. 0 picks a free one.")
	flags.BoolVar(&d.open, prefix+"open", true, "Open the dashboard in a browser.")
}

func (d *dashboard) run(ctx context.Context, root *rest.Config) error {
	defer d.removeRedirect()
	return ui.Run(ctx, ui.Options{Root: root, Scope: cmp.Or(d.scope, fleetv1alpha1.ScopeAll), Port: d.port, Announce: d.announce})
}

func (d *dashboard) announce(link string, first bool) {
	if !first {
		d.removeRedirect()
		fmt.Fprintln(d.Out, "A browser has signed in. For another:", link)
		return
	}
	fmt.Fprintln(d.Out, "Dashboard:", link)
	if !d.open {
		return
	}
	failed := func(err error) {
		d.removeRedirect()
		fmt.Fprintf(d.ErrOut, "Open the link yourself, since no browser started: %v\n", err)
	}
	if err := d.writeRedirect(link); err != nil {
		failed(err)
		return
	}
	// Some openers last as long as the browser, which is the user's to close.
	go func() {
		if err := browser(d.redirect).Run(); err != nil {
			failed(err)
		}
	}()
}

// writeRedirect puts the link in a page that only the user can read, since everyone on the machine can read a command
// line. A navigation from a file carries no same-site cookie, and needs none: the dashboard's page signs in by itself.
func (d *dashboard) writeRedirect(link string) error {
	file, err := os.CreateTemp(redirectFolder(), "fleetlens-*.html")
	if err != nil {
		return err
	}
	d.redirect = file.Name()
	_, err = fmt.Fprintf(file, `<!doctype html><meta charset="utf-8"><title>Fleetlens</title>`+
		`<meta http-equiv="refresh" content="0;url=%[1]s"><a href="%[1]s">Open the dashboard</a>`, html.EscapeString(link))
	return errors.Join(err, file.Close())
}

// redirectFolder returns "", for the temporary folder, unless the browser may be a Snap. A Snap has a temporary folder
// of its own, and reads only those files of the home folder that are not hidden.
func redirectFolder() string {
	home, err := os.UserHomeDir()
	if info, missing := os.Stat(filepath.Join(home, "snap")); err == nil && missing == nil && info.IsDir() {
		return home
	}
	return ""
}

func (d *dashboard) removeRedirect() {
	if d.redirect != "" {
		_ = os.Remove(d.redirect) // it may be gone already
	}
}

func browser(file string) *exec.Cmd {
	switch runtime.GOOS {
	case "darwin":
		return exec.Command("open", file)
	case "windows":
		return exec.Command("rundll32", "url.dll,FileProtocolHandler", file)
	}
	return exec.Command("xdg-open", file)
}
