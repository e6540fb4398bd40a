package members

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"

	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

func (*storage) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	table := &metav1.Table{}
	if o, ok := options.(*metav1.TableOptions); !ok || o == nil || !o.NoHeaders {
		table.ColumnDefinitions = []metav1.TableColumnDefinition{
			{Name: "Name", Type: "string", Format: "name", Description: "The member's name."},
			{Name: "Ready", Type: "string", Description: "Whether it answers, and impersonation arrives."},
			{Name: "Synced", Type: "string", Description: "Whether all that is cached from it is current."},
			{Name: "Version", Type: "string", Description: "Its Kubernetes version."},
			{Name: "Objects", Type: "integer", Description: "How many of its cached objects you may list."},
			{Name: "Stale", Type: "string", Description: "The age of its stalest data."},
			{Name: "Message", Type: "string", Description: "What is wrong, if anything."},
		}
	}
	switch object := object.(type) {
	case *searchv1alpha1.Member:
		table.ResourceVersion, table.Rows = object.ResourceVersion, []metav1.TableRow{row(object)}
	case *searchv1alpha1.MemberList:
		table.ResourceVersion = object.ResourceVersion
		for i := range object.Items {
			table.Rows = append(table.Rows, row(&object.Items[i]))
		}
	}
	return table, nil
}

func row(m *searchv1alpha1.Member) metav1.TableRow {
	cells, stale, message := []any{m.Name}, "", ""
	for _, kind := range []string{fleetv1alpha1.ConditionReady, fleetv1alpha1.ConditionSynced} {
		condition := meta.FindStatusCondition(m.Status.Conditions, kind)
		if condition == nil {
			condition = &metav1.Condition{Status: metav1.ConditionUnknown}
		}
		if cells = append(cells, string(condition.Status)); condition.Status != metav1.ConditionTrue && message == "" {
			message = condition.Message
		}
	}
	if c := meta.FindStatusCondition(m.Status.Conditions, fleetv1alpha1.ConditionRenewing); c != nil && c.Status == metav1.ConditionFalse && message == "" {
		message = c.Message
	}
	if since := m.Status.StaleSince; since != nil {
		stale = duration.HumanDuration(time.Since(since.Time))
	}
	return metav1.TableRow{
		Cells: append(cells, m.Status.KubernetesVersion, m.Status.Objects, stale, message), Object: runtime.RawExtension{Object: m},
	}
}
