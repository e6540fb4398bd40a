package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

type membersArgs struct {
	ClusterSelector string `json:"clusterSelector,omitempty" jsonschema:"cluster labels: env=prod"`
}

// listMembers shows the server's own table, as fleetlens status does.
func (c *call) listMembers(ctx context.Context, args membersArgs) error {
	if _, err := (filters{ClusterSelector: args.ClusterSelector}).spec(); err != nil {
		return err
	}
	result := c.client.SearchV1alpha1().RESTClient().Get().Resource("members").Param("labelSelector", args.ClusterSelector).
		Param("includeObject", string(metav1.IncludeObject)).SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // its error is the one above
	var table struct {
		ColumnDefinitions []metav1.TableColumnDefinition
		Rows              []struct {
			Cells  []any
			Object searchv1alpha1.Member
		}
	}
	if err := json.Unmarshal(body, &table); err != nil {
		return err
	}
	// The count of cached objects is left out: a model would take it for the cluster's size.
	join := func(cell func(int) any, last string) string {
		var cells []string
		for i, column := range table.ColumnDefinitions {
			if column.Name != "Objects" {
				cells = append(cells, report.Plain(fmt.Sprint(cell(i))))
			}
		}
		return strings.Join(append(cells, last), "\t")
	}
	c.header, c.narrow = join(func(i int) any { return strings.ToUpper(table.ColumnDefinitions[i].Name) }, "LABELS"), "narrow it with clusterSelector"
	for _, row := range table.Rows {
		m := row.Object
		if !report.IsInScope(m, c.scope) || c.within != nil && !slices.Contains(c.within, m.Name) || len(row.Cells) < len(table.ColumnDefinitions) {
			continue
		}
		if !report.IsCurrent(m) {
			c.miss("not current", m.Name)
		}
		c.add(join(func(i int) any { return row.Cells[i] }, labels.Set(m.Labels).String()))
	}
	if len(c.lines) == 0 {
		c.notes = append(c.notes, "No cluster matches.")
	}
	return nil
}
