package opensearch

import (
	"fmt"
	"strings"
	"testing"

	"fleetlens.io/fleetlens/internal/member"
)

func TestWhatCannotBeIndexedSafelyIsRefused(t *testing.T) {
	for _, c := range []struct{ resource, kind, version, want string }{
		{"v1/secrets", "Secret", "7", "never indexed"},
		{"example.com/v1/secrets", "Secret", "7", "<nil>"},
		{"v1/pods", "Pod", "", "cannot be ordered"},
		{"v1/pods", "Pod", "a7", "cannot be ordered"},
		{"v1/pods", "Pod", "2305843009213693952", "cannot be ordered"},
	} {
		record := Record{Stream: Stream{Resource: c.resource}, Shape: Shape{Kind: c.kind}}
		g := Generation{ID: "g", Resource: c.resource, Source: record.Source(&member.Member{Name: "m1"})}
		object := fmt.Appendf(nil, `{"metadata":{"name":"a","resourceVersion":%q}}`, c.version)
		e, err := g.Source.LiveEntry(object, nil)
		if err == nil {
			_, err = g.Put(e, object, nil)
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
