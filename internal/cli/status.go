package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func newStatusCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c, output := newReader(streams), genericclioptions.NewPrintFlags("")
	selector, noHeaders := "", false
	cmd := &cobra.Command{
		Use:   "status [CLUSTER]",
		Short: "Show each member's health, version, objects and staleness",
		Example: `  fleetlens status
  fleetlens status -l env=prod

  # Everything that is cached from one member
  fleetlens status eu-1 -o yaml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.completeClusters,
		RunE: c.reading(func(ctx context.Context, args []string) error {
			printer, err := output.ToPrinter()
			if err != nil {
				return err
			}
			fleet, err := c.fleet()
			if err != nil {
				return err
			}
			request := fleet.SearchV1alpha1().RESTClient().Get().Resource("members")
			switch {
			case len(args) > 0 && selector != "":
				return errors.New("pass a cluster or --selector, not both")
			case len(args) > 0:
				request.Name(args[0])
			case selector != "":
				request.Param("labelSelector", selector)
			}
			if !asksForObjects(output) {
				request.Param("includeObject", string(metav1.IncludeObject))
				request.SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")
			}
			result := request.Do(ctx)
			if err := result.Error(); len(args) > 0 && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
				return fmt.Errorf("%w: fleetlens status lists the clusters", err)
			} else if err != nil {
				return membersError(err)
			}
			body, _ := result.Raw()
			if err := c.checkStatus(body); err != nil {
				return err
			}
			if asksForObjects(output) {
				object, err := runtime.Decode(unstructured.UnstructuredJSONScheme, body)
				if err != nil {
					return err
				}
				return printer.PrintObj(object, c.Out)
			}
			var table metav1.Table
			if err := utiljson.Unmarshal(body, &table); err != nil {
				return err
			}
			if len(table.Rows) == 0 {
				fmt.Fprintln(c.ErrOut, "No members found")
			}
			return printers.NewTablePrinter(printers.PrintOptions{NoHeaders: noHeaders}).PrintObj(&table, c.Out)
		}),
	}
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "A label selector for the members.")
	cmd.Flags().BoolVar(&noHeaders, "no-headers", false, "Leave out the table's headers.")
	output.AddFlags(cmd)
	c.Namespace = nil
	return c.bind(cmd)
}

// checkStatus is checkMembers for a Member, a list of them, or a Table.
func (c *completeness) checkStatus(body []byte) error {
	var reply struct {
		searchv1alpha1.Member
		Items []searchv1alpha1.Member `json:"items"`
		Rows  []struct {
			Object searchv1alpha1.Member `json:"object"`
		} `json:"rows"`
	}
	if err := utiljson.Unmarshal(body, &reply); err != nil {
		return err
	}
	if reply.Name != "" {
		c.checkMembers(reply.Member)
	}
	c.checkMembers(reply.Items...)
	for _, row := range reply.Rows {
		c.checkMembers(row.Object)
	}
	return nil
}

func asksForObjects(flags *genericclioptions.PrintFlags) bool {
	return *flags.OutputFormat != "" || *flags.TemplatePrinterFlags.TemplateArgument != ""
}
