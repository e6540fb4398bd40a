package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

type checkCommand struct {
	*question
	to, level string
	within    model.Duration
	files     []string
	exitCode  bool
}

func newCheckCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c := &checkCommand{question: newQuestion(streams), within: model.Duration(30 * 24 * time.Hour)}
	cmd := &cobra.Command{
		Use:   "check [upgrade | security | certificates]...",
		Short: "Find what will break: removed APIs, unsafe pods, expiring certificates, or your own rules",
		Long: `Find what is wrong with the clusters' configuration, with a fix for each finding.

  upgrade        removed APIs in use, old kubelets, and disruption budgets that block a drain
  security       workloads that break the Pod Security Standards
  certificates   TLS Secrets and webhooks' authorities that expire soon

Without a set or a file, it checks all three. What you may not read is named as unchecked.`,
		Example: `  fleetlens check upgrade --to 1.35
  fleetlens check security --level restricted -n shop
  fleetlens check certificates --within 14d

  # Fail a pipeline if a rule of the team's is broken
  fleetlens check -f rules.yaml --exit-code`,
		ValidArgs: []string{"upgrade", "security", "certificates"},
		Args:      cobra.OnlyValidArgs,
		RunE:      c.run,
	}
	fs := cmd.Flags()
	fs.StringVar(&c.to, "to", "", "For upgrade, the minor version of Kubernetes. The default is each cluster's next.")
	fs.StringVar(&c.level, "level", "baseline", "For security, the standard: baseline or restricted.")
	fs.Var(&c.within, "within", "For certificates, how far to look ahead.")
	fs.StringArrayVarP(&c.files, "filename", "f", nil, "A file of your own rules, or - for standard input. May be repeated.")
	fs.BoolVar(&c.exitCode, "exit-code", false, "Exit with 1 if there is a finding, else with 2 if not all could be checked.")
	completeFlags(cmd, map[string]cobra.CompletionFunc{"level": cobra.FixedCompletions([]string{"baseline", "restricted"}, cobra.ShellCompDirectiveNoFileComp)})
	return c.withFilters(cmd)
}

func (c *checkCommand) run(cmd *cobra.Command, sets []string) error {
	var result report.Checked
	rules, err := c.prepare(cmd, sets)
	if err == nil {
		err = c.answer(func(ctx context.Context, a *report.Asker, _ []string) (answer *report.Report, err error) {
			answer, result, err = a.Check(ctx, c.spec, rules)
			return answer, err
		})(cmd, sets)
	}
	switch {
	case !c.exitCode:
	case err != nil:
		err = &exitError{code: 2, cause: err}
	case result.Objections > 0:
		err = &exitError{code: 1}
	case !result.Complete || c.partial.Load():
		err = &exitError{code: 2, cause: errors.New("not everything could be checked")}
	}
	return c.verdict(err)
}

// prepare puts the sets into the spec, and reads the rules.
func (c *checkCommand) prepare(cmd *cobra.Command, sets []string) (rules []report.Rule, _ error) {
	if len(sets) == 0 && len(c.files) == 0 {
		sets = cmd.ValidArgs
	}
	for _, pair := range [][2]string{{"to", "upgrade"}, {"level", "security"}, {"within", "certificates"}} {
		if cmd.Flags().Changed(pair[0]) && !slices.Contains(sets, pair[1]) {
			return nil, fmt.Errorf("--%s is for fleetlens check %s", pair[0], pair[1])
		}
	}
	if len(sets) > 0 {
		c.spec.Check = &searchv1alpha1.CheckSpec{}
	}
	for _, set := range sets {
		switch set {
		case "upgrade":
			c.spec.Check.Upgrade = &searchv1alpha1.UpgradeCheck{To: c.to}
		case "security":
			c.spec.Check.Security = &searchv1alpha1.SecurityCheck{Level: c.level}
		case "certificates":
			c.spec.Check.Certificates = &searchv1alpha1.CertificatesCheck{Within: &metav1.Duration{Duration: time.Duration(c.within)}}
		}
	}
	for _, file := range c.files {
		more, err := report.LoadRules(file, c.In)
		if err != nil {
			return nil, err
		}
		rules = append(rules, more...)
	}
	return rules, nil
}
