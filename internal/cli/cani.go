package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/kubernetes"

	"fleetlens.io/fleetlens/internal/cli/doctor"
	"fleetlens.io/fleetlens/internal/cli/report"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
)

func newCanICommand(streams genericiooptions.IOStreams) *cobra.Command {
	c, question := newReader(streams), authorizationv1.ResourceAttributes{}
	scope, allNamespaces, noHeaders := "", false, false
	cmd := &cobra.Command{
		Use:   "can-i VERB RESOURCE[/NAME]",
		Short: "Ask each member whether it allows an action",
		Long:  "Ask each member of a scope whether it allows an action. As with kubectl auth can-i, it fails unless some member does.",
		Example: `  fleetlens can-i list pods -A
  fleetlens can-i delete deploy/web -n shop
  fleetlens can-i create pods --subresource exec --as alice`,
		Args: cobra.ExactArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return offer(strings.Fields("get list watch create update patch delete deletecollection"), typed)
			}
			return c.completeObject(false)(cmd, args[1:], typed)
		},
		RunE: c.reading(func(ctx context.Context, args []string) error {
			root, current, err := c.root()
			if err != nil {
				return err
			}
			members, err := c.listMembers(ctx)
			if err != nil {
				return err
			}
			scope = cmp.Or(scope, current, fleetv1alpha1.ScopeAll)
			if members = doctor.Reached(members, scope); len(members) == 0 {
				return fmt.Errorf("scope %q reaches no member", scope)
			}
			kube, err := kubernetes.NewForConfig(report.ScopeConfig(root, scope))
			if err != nil {
				return err
			}
			if !allNamespaces {
				question.Namespace, err = c.namespace()
				if err != nil {
					return err
				}
			}
			question.Verb = args[0]
			if err := c.setResource(&question, kube, args[1]); err != nil {
				return err
			}
			answers := doctor.AskEach(ctx, kube, scope, members, question)
			if slices.ContainsFunc(answers, func(a doctor.Answer) bool { return a.Err != nil }) {
				c.Partial()
			}
			if err := printers.NewTablePrinter(printers.PrintOptions{NoHeaders: noHeaders}).PrintObj(answerTable(answers), c.Out); err != nil {
				return err
			}
			if !slices.ContainsFunc(answers, func(a doctor.Answer) bool { return a.Allowed }) {
				return errors.New("no member says yes")
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&scope, "scope", "", "The scope to ask through. The default is the context's, or all.")
	cmd.Flags().StringVar(&question.Subresource, "subresource", "", "A subresource, such as log or scale.")
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "Ask about every namespace at once.")
	cmd.Flags().BoolVar(&noHeaders, "no-headers", false, "Leave out the table's headers.")
	return c.bind(cmd)
}

// setResource reads RESOURCE[.GROUP][/NAME]. One that the scope does not serve is asked about as it is written.
func (c *client) setResource(question *authorizationv1.ResourceAttributes, scope kubernetes.Interface, text string) error {
	text, question.Name, _ = strings.Cut(text, "/")
	resource := schema.ParseGroupResource(strings.ToLower(text))
	question.Group, question.Resource = resource.Group, resource.Resource
	if resource.Resource == "*" {
		question.Group = cmp.Or(resource.Group, "*")
		return nil
	}
	mapping, err := doctor.ResourceFinder(scope)(resource)
	if meta.IsNoMatchError(err) {
		fmt.Fprintf(c.ErrOut, "Warning: the scope does not serve %q, so it is asked about as written\n", text)
		return nil
	} else if err != nil {
		return err
	}
	question.Group, question.Resource = mapping.Resource.Group, mapping.Resource.Resource
	if mapping.Scope.Name() == meta.RESTScopeNameRoot { // a RoleBinding would say yes, though it cannot allow it
		question.Namespace = ""
	}
	return nil
}

func answerTable(answers []doctor.Answer) *metav1.Table {
	table := &metav1.Table{ColumnDefinitions: []metav1.TableColumnDefinition{{Name: "Cluster"}, {Name: "Allowed"}, {Name: "Reason"}}}
	for _, a := range answers {
		allowed, reason := "no", a.Reason
		if a.Err != nil {
			allowed, reason = "unknown", a.Err.Error()
		} else if a.Allowed {
			allowed = "yes"
		}
		table.Rows = append(table.Rows, metav1.TableRow{Cells: []any{a.Member, allowed, reason}})
	}
	return table
}
