package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/cache"
	"fleetlens.io/fleetlens/internal/object/table"
)

func TestACellThatQuotesASecretIsNotStored(t *testing.T) {
	events := schema.GroupVersionResource{Version: "v1", Resource: "events"}
	columns := []metav1.TableColumnDefinition{{Name: "Reason", Type: "string"}, {Name: "Message", Type: "string"}}
	source := &cache.Source{Cluster: "m1", Kind: events.GroupVersion().WithKind("Event"), Layout: table.NewLayout(events.GroupResource(), columns, nil)}
	const message = `cannot apply {"kind":"Secret","data":{"password":"VALUE"}}`
	e, err := cache.New(time.Time{}).Collection(events).NewEntry(source,
		fmt.Appendf(nil, `{"metadata":{"namespace":"a","name":"e"},"message":%q}`, message), fmt.Appendf(nil, `["Failed",%q]`, message))
	if err != nil {
		t.Fatal(err)
	}
	if stored, _ := appendState(nil, "Event", e); strings.Contains(string(stored), "VALUE") || !strings.Contains(string(stored), `"Reason":"Failed"`) {
		t.Errorf("the state is %q", stored)
	}
}
