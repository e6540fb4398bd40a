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
	c, output, selector := newClient(streams), newTableOutput(), ""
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
			printer, err := output.printer()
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
			if output.isTable() {
				request.SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")
			}
			result := request.Do(cmd.Context())
			if err := result.Error(); err != nil {
				return membersError(err)
			}
			body, _ := result.Raw()
			if !output.isTable() {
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
			return printer.PrintObj(&table, c.Out)
		},
	}
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "A label selector for the members.")
	output.addFlags(cmd)
	c.Namespace = nil
	return c.bind(cmd)
}

// tableOutput prints a table, unless -o asks for objects.
type tableOutput struct {
	*genericclioptions.PrintFlags
	noHeaders bool
}

func newTableOutput() *tableOutput {
	return &tableOutput{PrintFlags: genericclioptions.NewPrintFlags("")}
}

func (o *tableOutput) addFlags(cmd *cobra.Command) {
	o.AddFlags(cmd)
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "Leave out the table's headers.")
}

func (o *tableOutput) isTable() bool { return !asksForObjects(o.PrintFlags) }

func (o *tableOutput) printer() (printers.ResourcePrinter, error) {
	if o.isTable() {
		return printers.NewTablePrinter(printers.PrintOptions{NoHeaders: o.noHeaders}), nil
	}
	return o.ToPrinter()
}

func asksForObjects(flags *genericclioptions.PrintFlags) bool {
	return *flags.OutputFormat != "" || *flags.TemplatePrinterFlags.TemplateArgument != ""
}
