package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
)

func newStatusCommand(streams genericiooptions.IOStreams) *cobra.Command {
	c, output := newClient(streams), genericclioptions.NewPrintFlags("")
	selector, noHeaders := "", false
	cmd := &cobra.Command{
		Use:   "status [CLUSTER]",
		Short: "Show each member's health, version, objects and staleness",
		Example: `  fleetlens status
  fleetlens status -l env=prod

  # Everything that is cached from one member
  fleetlens status eu-1 -o yaml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.completeMembers,
		RunE: func(cmd *cobra.Command, args []string) error {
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
				request.SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")
			}
			result := request.Do(cmd.Context())
			if err := result.Error(); err != nil {
				return membersError(err)
			}
			body, _ := result.Raw()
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
		},
	}
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "A label selector for the members.")
	cmd.Flags().BoolVar(&noHeaders, "no-headers", false, "Leave out the table's headers.")
	output.AddFlags(cmd)
	c.Namespace = nil
	return c.bind(cmd)
}

func asksForObjects(flags *genericclioptions.PrintFlags) bool {
	return *flags.OutputFormat != "" || *flags.TemplatePrinterFlags.TemplateArgument != ""
}
