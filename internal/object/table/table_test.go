package table

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/object/rawjson"
)

var now = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

// moments fills in the times of an object: $5m is five minutes before now.
var moments = strings.NewReplacer("$5m", `"2026-03-01T11:55:00Z"`, "$20m", `"2026-03-01T11:40:00Z"`, "$9h", `"2026-03-01T03:00:00Z"`)

func columns(names ...string) []metav1.TableColumnDefinition {
	var list []metav1.TableColumnDefinition
	for _, name := range names {
		list = append(list, metav1.TableColumnDefinition{Name: name})
	}
	return list
}

func pack(l *Layout, cells, object string) Row {
	return Row{Layout: l, Cluster: "m1", Packed: string(l.Pack(nil, cells, rawjson.Split(nil, moments.Replace(object))))}
}

func serve(row Row) string {
	return string(Merge([]*Layout{row.Layout}).AppendCells(nil, row, now))
}

func TestCellsThatTellTimeAreBroughtUpToDate(t *testing.T) {
	const (
		created   = `{"metadata":{"creationTimestamp":$9h},"spec":{"at":$5m,"bad":"soon"}}`
		restarted = `"containerStatuses":[{"lastState":{"terminated":{"finishedAt":$9h}}},{"lastState":{"terminated":{"finishedAt":$20m}}}],
			"initContainerStatuses":[{"name":"init","lastState":{"terminated":{"finishedAt":$5m}}}]`
	)
	tests := []struct{ name, resource, column, datePath, cell, object, want string }{
		{"an age", "pods", "Age", "", `"1s"`, created, `"9h"`},
		{"an age from a member whose clock is behind", "pods", "Age", "", `"\u003cinvalid\u003e"`, created, `"9h"`},
		{"an age without a creation time", "pods", "Age", "", `"<unknown>"`, `{"metadata":{}}`, `"<unknown>"`},
		{"another cell that looks like one", "pods", "Status", "", `"1s"`, created, `"1s"`},
		{"a number called Age", "people.example.com", "Age", "", `42`, created, `42`},
		{"a timestamp called Age", "people.example.com", "Age", "", `"2026-03-01T03:00:00Z"`, created, `"2026-03-01T03:00:00Z"`},
		{"no restarts", "pods", "Restarts", "", `"0"`, created, `"0"`},
		{"the latest restart", "pods", "Restarts", "", `"3 (1s ago)"`, `{"status":{` + restarted + `}}`, `"3 (20m ago)"`},
		{"a sidecar's restart", "pods", "Restarts", "", `"4 (1s ago)"`,
			`{"spec":{"initContainers":[{"name":"init","restartPolicy":"Always"}]},"status":{` + restarted + `}}`, `"4 (5m ago)"`},
		{"a restart while initializing", "pods", "Restarts", "", `"1 (1s ago)"`,
			`{"status":{"conditions":[{"type":"Initialized","status":"False"}],` + restarted + `}}`, `"1 (5m ago)"`},
		{"an event's last time", "events", "Last Seen", "", `"1s"`, `{"firstTimestamp":$9h,"lastTimestamp":$20m}`, `"20m"`},
		{"an event's first time", "events", "First Seen", "", `"1s"`, `{"firstTimestamp":$9h,"lastTimestamp":$20m}`, `"9h"`},
		{"a series of events", "events.events.k8s.io", "Last Seen", "", `"1s"`, `{"eventTime":$9h,"series":{"lastObservedTime":$5m}}`, `"5m"`},
		{"an event with microseconds", "events", "Last Seen", "", `"1s"`, `{"lastTimestamp":null,"eventTime":"2026-03-01T11:40:00.000001Z"}`, `"20m"`},
		{"a running job", "jobs.batch", "Duration", "", `"1s"`, `{"status":{"startTime":$20m}}`, `"20m"`},
		{"a finished job", "jobs.batch", "Duration", "", `"15m"`, `{"status":{"startTime":$20m,"completionTime":$5m}}`, `"15m"`},
		{"a cron job", "cronjobs.batch", "Last Schedule", "", `"1s"`, `{"status":{"lastScheduleTime":$5m}}`, `"5m"`},
		{"a cron job that never ran", "cronjobs.batch", "Last Schedule", "", `"<none>"`, `{"status":{}}`, `"<none>"`},
		{"a date column", "widgets.example.com", "Polished", ".spec.at", `"1s"`, created, `"5m"`},
		{"a date column called Age", "widgets.example.com", "Age", ".spec.at", `"1s"`, created, `"5m"`},
		{"a date column with a filter", "widgets.example.com", "Ready", `.status.conditions[?(@.type=="Ready")].at`, `"1s"`,
			`{"status":{"conditions":[{"type":"Old","at":$9h},{"type":"Ready","at":$20m}]}}`, `"20m"`},
		{"a date that is unset", "widgets.example.com", "Polished", ".spec.unset", `null`, created, `null`},
		{"a date that is none", "widgets.example.com", "Polished", ".spec.bad", `"<invalid>"`, created, `"<invalid>"`},
		{"a path that is none", "widgets.example.com", "Polished", ".spec[", `"1s"`, created, `"1s"`},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			datePaths := map[string]string{}
			if test.datePath != "" {
				datePaths[test.column] = test.datePath
			}
			layout := NewLayout(schema.ParseGroupResource(test.resource), columns(test.column), datePaths)
			if got, want := serve(pack(layout, "["+test.cell+"]", test.object)), "["+test.want+`,"m1"]`; got != want {
				t.Errorf("want %s, got %s", want, got)
			}
		})
	}
}

func TestLiveCellsAreTheMembersOwn(t *testing.T) {
	const object = `{"metadata":{"name":"web","creationTimestamp":$9h}}`
	if got := serve(pack(NewLiveLayout(columns("Age")), `["5m"]`, object)); got != `["5m","m1"]` {
		t.Errorf("an Age that counts from another field became %s", got)
	}
	if got := serve(pack(NewLiveLayout(nil), "", object)); got != `["web","9h","m1"]` {
		t.Errorf("an API without Tables got %s", got)
	}
}

func TestColumnsAreMergedByName(t *testing.T) {
	type member struct{ columns, cells, want string }
	tests := []struct {
		name, want string
		members    []member
	}{
		{"no members", "Name Age Cluster", nil},
		{"the member with most gives the order", "Name Status Age Cluster", []member{
			{"Name Age", `["a",1]`, `["a",null,1,"m1"]`}, {"Name Status Age", `["b","ok",2]`, `["b","ok",2,"m1"]`}}},
		{"another order, and a column of one's own", "Name A B C Cluster", []member{
			{"Name A B", `["a",1,2]`, `["a",1,2,null,"m1"]`}, {"C Name A", `[3,"b",1]`, `["b",1,null,3,"m1"]`}}},
		{"one name twice", "Name A B C A Cluster", []member{
			{"Name A B C", `["a",1,2,3]`, `["a",1,2,3,null,"m1"]`}, {"Name A A", `["b",4,5]`, `["b",4,null,null,5,"m1"]`}}},
		{"a member's own column called Cluster", "Name Cluster Cluster", []member{{"Name Cluster", `["a","x"]`, `["a","x","m1"]`}}},
		{"too few cells, and too many", "Name A Cluster", []member{{"Name A", `["a"]`, `["a",null,"m1"]`}, {"Name A", `["b",1,2]`, `["b",1,"m1"]`}}},
		{"cells of any type and text", "A B C Cluster", []member{
			{"A B C", `["\u0000\u0001\"",9007199254740993,{"a":[true]}]`, `["\u0000\u0001\"",9007199254740993,{"a":[true]},"m1"]`}}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			var layouts []*Layout
			for _, m := range test.members {
				layouts = append(layouts, NewLayout(schema.GroupResource{}, columns(strings.Fields(m.columns)...), nil))
			}
			merged := Merge(layouts)
			var names []string
			for _, column := range merged.Columns {
				names = append(names, column.Name)
			}
			if got := strings.Join(names, " "); got != test.want {
				t.Errorf("want the columns %s, got %s", test.want, got)
			}
			for i, m := range test.members {
				if got := string(merged.AppendCells(nil, pack(layouts[i], m.cells, "{}"), now)); got != m.want {
					t.Errorf("want the row %s, got %s", m.want, got)
				}
			}
		})
	}
}

func TestQualifiedRowChangesOnlyItsName(t *testing.T) {
	row := pack(NewLayout(schema.GroupResource{}, columns("Node", "Name"), nil), `["n1","web"]`, "{}")
	row.Qualified = true
	if got := serve(row); got != `["n1","web@m1","m1"]` {
		t.Errorf("got %s", got)
	}
}

func TestSingleReplyIsTakenApartOnlyIfItIsATable(t *testing.T) {
	const rows, furniture = `"rows":[{"cells":["web"],"object":{"kind":"Pod"}}]}`, `{"kind":"Table","apiVersion":"furniture.example.com/v1","rows":[]}`
	tests := []struct {
		name, text, object, cells string
		columns                   int
	}{
		{"a first event", `{"kind":"Table","apiVersion":"meta.k8s.io/v1","columnDefinitions":[{"name":"Name"}],` + rows, `{"kind":"Pod"}`, `["web"]`, 1},
		{"a later event", `{"kind":"Table","apiVersion":"meta.k8s.io/v1","columnDefinitions":null,` + rows, `{"kind":"Pod"}`, `["web"]`, 0},
		{"a plain object", `{"kind":"Pod"}`, `{"kind":"Pod"}`, "", 0},
		{"a custom kind called Table", furniture, furniture, "", 0},
	}
	for _, test := range tests {
		got, err := ReadSingle(test.text)
		if err != nil || got.Object != test.object || got.Cells != test.cells || len(got.Columns) != test.columns {
			t.Errorf("%s: got %+v and the error %v", test.name, got, err)
		}
	}
	if _, err := ReadSingle(`{"kind":"Table","apiVersion":"meta.k8s.io/v1","columnDefinitions":[1]}`); err == nil {
		t.Error("columns that are not objects were accepted")
	}
}
