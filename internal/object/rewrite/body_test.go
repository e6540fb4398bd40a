package rewrite

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const (
	fleetVersion, memberVersion = "1700000000000000", "42"

	asJSON, asYAML, asProtobuf = runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf
	asJSONPatch, asApply       = string(types.JSONPatchType), string(types.ApplyYAMLPatchType)
)

// short spells out the test tables' abbreviations.
var short = strings.NewReplacer("KEY~", strings.ReplaceAll(clusterKey, "/", "~1"), "KEY", clusterKey, "FLEET", fleetVersion,
	"APPLIED", "kubectl.kubernetes.io/last-applied-configuration", "'", `"`).Replace

func shapeFor(resource string) *Shape {
	if resource == deleteOptions {
		return DeleteOptions()
	}
	resource, subresource, _ := strings.Cut(cmp.Or(resource, "deployments.apps"), "/")
	return ShapeOf(schema.ParseGroupResource(resource), subresource)
}

// targetInM1 is an object without labels, whose only current version is fleetVersion.
func targetInM1(name string) Target {
	return Target{
		Members: members, Cluster: "m1", Name: name,
		Lacks: func(key string) bool { return key == "labels" },
		Version: func(version string) (string, error) {
			if version != fleetVersion {
				return "", apierrors.NewConflict(schema.GroupResource{}, name, errors.New("outdated"))
			}
			return memberVersion, nil
		},
	}
}

func undoForM1(resource, contentType, text string) (string, error) {
	body, err := ParseBody(contentType, []byte(text))
	if err != nil {
		return "", err
	}
	undone, err := body.Undo(shapeFor(resource), targetInM1("web"))
	return string(undone), err
}

func TestUndoGivesTheMembersTerms(t *testing.T) {
	for _, test := range []struct{ name, resource, contentType, body, want string }{
		{name: "all that a read adds",
			body: `{'metadata':{'name':'web@m1','resourceVersion':'FLEET','labels':{'KEY':'m1'},'annotations':{'a':'b@m1','KEY':'m1'}},'spec':{'selector':{'matchLabels':{'KEY':'m1','app':'web'}}}}`,
			want: `{'metadata':{'name':'web','resourceVersion':'42','annotations':{'a':'b@m1'}},'spec':{'selector':{'matchLabels':{'app':'web'}}}}`},
		{name: "escaped and repeated keys", body: `{'metadata':{'resource\u0056ersion':'FLEET'},'metadata':{'annotations':{'fleetlens.io\/cluster':'m1'}}}`,
			want: `{'metadata':{'resource\u0056ersion':'42'},'metadata':{}}`},
		{name: "a patch that removes the annotation", body: `{'metadata':{'annotations':{'KEY':null}}}`, want: `{'metadata':{}}`},
		{name: "a patch that removes all labels", body: `{'metadata':{'labels':null,'annotations':{}}}`},
		{name: "no version", body: `{'metadata':{'resourceVersion':''}}`},
		{name: "data that looks like the fleet's", resource: "configmaps", body: `{'data':{'name':'web@m2','KEY':'m2','resourceVersion':'FLEET'}}`},
		{name: "a record from another member",
			body: `{'metadata':{'annotations':{'APPLIED':'{\'metadata\':{\'annotations\':{\'KEY\':\'m2\'},\'name\':\'web@m2\',\'resourceVersion\':\'FLEET\'}}\n'}}}`,
			want: `{'metadata':{'annotations':{'APPLIED':'{\'metadata\':{\'annotations\':{},\'name\':\'web\'}}\n'}}}`},
		{name: "a record that is not JSON", body: `{'metadata':{'annotations':{'APPLIED':'{web@m1'}}}`},
		{name: "kubectl run", resource: "pods", body: `{'metadata':{'labels':{'run':'web@m1'}},'spec':{'containers':[{'name':'web@m1','image':'a@m1'}]}}`,
			want: `{'metadata':{'labels':{'run':'web'}},'spec':{'containers':[{'name':'web','image':'a@m1'}]}}`},
		{name: "kubectl debug node", resource: "pods", body: `{'metadata':{'name':'node-debugger-n1@m1-x7k2p'},'spec':{'nodeName':'n1@m1'}}`,
			want: `{'metadata':{'name':'node-debugger-n1-x7k2p'},'spec':{'nodeName':'n1'}}`},
		{name: "kubectl set env --from", body: `{'spec':{'template':{'spec':{'containers':[{'env':[{'valueFrom':{'secretKeyRef':{'name':'keys@m1'}}}]}]}}}}`,
			want: `{'spec':{'template':{'spec':{'containers':[{'env':[{'valueFrom':{'secretKeyRef':{'name':'keys'}}}]}]}}}}`},
		{name: "a RoleBinding named after an address", resource: "rolebindings.rbac.authorization.k8s.io", body: `{'metadata':{'name':'ops@eu.example.com'}}`},
		{name: "a signing request named after an address", resource: "certificatesigningrequests.certificates.k8s.io", body: `{'metadata':{'name':'ops@eu.example.com'}}`},
		{name: "an event", resource: "events", body: `{'metadata':{'name':'web@m1.17f3a'},'involvedObject':{'name':'web@m1','resourceVersion':'FLEET'}}`,
			want: `{'metadata':{'name':'web.17f3a'},'involvedObject':{'name':'web'}}`},
		{name: "an eviction", resource: "pods/eviction", body: `{'deleteOptions':{'preconditions':{'resourceVersion':'FLEET'}}}`,
			want: `{'deleteOptions':{'preconditions':{'resourceVersion':'42'}}}`},
		{name: "a delete", resource: deleteOptions, body: `{'preconditions':{'resourceVersion':'FLEET'}}`, want: `{'preconditions':{'resourceVersion':'42'}}`},
		{name: "YAML as an editor saves it", contentType: asApply + "; charset=utf-8",
			body: "\ufeff---\r\n# web\r\nmetadata: {name: &n web@m1, labels: {app: *n}}\r\nbig: 9007199254740993\r\n",
			want: `{'big':9007199254740993,'metadata':{'labels':{'app':'web'},'name':'web'}}`},
		{name: "a JSON patch", contentType: asJSONPatch,
			body: `[{'op':'test','path':'/metadata/resourceVersion','value':'FLEET'},{'op':'remove','path':'/metadata/annotations/KEY~'},{'op':'add','path':'/metadata/ownerReferences/-','value':{'name':'a@m1'}}]`,
			want: `[{'op':'test','path':'/metadata/resourceVersion','value':'42'},{'op':'add','path':'/metadata/ownerReferences/-','value':{'name':'a'}}]`},
		{name: "kubectl rollout undo", contentType: asJSONPatch, body: `[{'op':'replace','path':'/metadata/annotations','value':{'KEY':'m1'}}]`,
			want: `[{'op':'replace','path':'/metadata/annotations','value':{}}]`},
		{name: "a JSON patch of the whole object", contentType: asJSONPatch, body: `[{'op':'replace','path':'','value':{'metadata':{'name':'web@m1'}}}]`,
			want: `[{'op':'replace','path':'','value':{'metadata':{'name':'web'}}}]`},
		{name: "a JSON patch of a map that only the fleet made", contentType: asJSONPatch, body: `[{'op':'add','path':'/metadata/labels/a','value':'b'}]`,
			want: `[{'op':'test','path':'/metadata/labels','value':null},{'op':'add','path':'/metadata/labels','value':{}},{'op':'add','path':'/metadata/labels/a','value':'b'}]`},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, err := undoForM1(test.resource, test.contentType, short(test.body))
			if want := short(cmp.Or(test.want, test.body)); err != nil || got != want {
				t.Errorf("want %s\n got %s, %v", want, got, err)
			}
		})
	}
}

func TestABadBodyIsRefusedWithItsCause(t *testing.T) {
	for _, test := range []struct {
		contentType, body string
		code              int32
		want              string
	}{
		{asJSON, `{'metadata':{'resourceVersion':'7'}}`, 409, "outdated"},
		{asJSON, `{'metadata':{'resourceVersion':'7','annotations':{'KEY':'m2'}}}`, 400, `metadata.annotations[KEY] says 'm2'`},
		{asJSON, `{'metadata':{'ownerReferences':[{},{'name':'a@m2'}]}}`, 400, "metadata.ownerReferences[1].name ends in @m2"},
		{asJSON, `{'spec':{'selector':{'matchLabels':{'KEY':'m9'}}}}`, 400, `says 'm9'`},
		{asJSON, `{'metadata':{'resourceVersion':FLEET}}`, 400, "must be a string"},
		{asJSON, `{'a':`, 400, "not valid JSON"},
		{asJSON, strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000), 400, "depth"},
		{asJSON, `[]`, 400, "must be an object"},
		{asYAML, ``, 400, "must be an object"},
		{asYAML, "a: 1\na: 2", 400, "already set"},
		{asApply, "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 900) + "]", 413, "aliases"},
		{asProtobuf, "{}", 400, "not valid protobuf"},
		{"application/cbor", "", 415, "not supported"},
		{"a/b;;", "{}", 415, "cannot be read"},
		{asJSONPatch, `[1]`, 400, "operation 0"},
		{asJSONPatch, `[{'op':'add','path':'/a','path':'/metadata/resourceVersion','value':'FLEET'}]`, 400, `'path' twice`},
		{asJSONPatch, `[{'op':'copy','from':'/a','path':'/metadata/labels/KEY~'}]`, 400, "set by the fleet"},
	} {
		_, err := undoForM1("", test.contentType, short(test.body))
		if status, ok := errors.AsType[*apierrors.StatusError](err); !ok || status.ErrStatus.Code != test.code || !strings.Contains(err.Error(), short(test.want)) {
			t.Errorf("%.80s: want %d and %q, got %v", test.body, test.code, test.want, err)
		}
	}
}

func TestOnlyQualifiedFieldsChooseTheMemberOfACreate(t *testing.T) {
	for _, test := range []struct{ resource, body, want string }{
		{"pods", `{'metadata':{'generateName':'web@m2-'}}`, "m2"},
		{"pods", `{'metadata':{'name':'web@m1'},'spec':{'nodeName':'n1@m1'}}`, "m1"},
		{"pods", `{'metadata':{'name':'web@m1','ownerReferences':[{'name':'web@m2'}]}}`, "m1 m2"},
		{"pods", `{'metadata':{'name':'web','labels':{'KEY':'m1','run':'a@m1'},'annotations':{'KEY':'m1','APPLIED':'{\'metadata\':{\'name\':\'web@m1\'}}'}}}`, ""},
		{"services", `{'spec':{'selector':{'KEY':'m2'}}}`, "m2"},
		{"services", `{'spec':{'selector':{'KEY':'m9'}}}`, ""},
		{"events.events.k8s.io", `{'regarding':{'name':'web@eu'}}`, "eu"},
		{"horizontalpodautoscalers.autoscaling", `{'spec':{'scaleTargetRef':{'name':'web@m1'}}}`, "m1"},
	} {
		if got := (Body{JSON: short(test.body)}).Clusters(shapeFor(test.resource), members); !slices.Equal(got, strings.Fields(test.want)) {
			t.Errorf("%s: want %q, got %q", test.body, test.want, got)
		}
	}
}

func FuzzUndoLeavesValidJSONWithoutTheFleet(f *testing.F) {
	contentTypes := []string{asJSON, asApply, asJSONPatch, asProtobuf}
	resources := []string{"deployments.apps", "pods", "services", "events", "pods/eviction", "rolebindings.rbac.authorization.k8s.io"}
	for kind, body := range []string{
		`{'metadata':{'name':'web@m1','resourceVersion':'FLEET','annotations':{'KEY':'m1','APPLIED':'{\'metadata\':{\'name\':\'web@m1\'}}'}},'spec':{'selector':{'KEY':'m1'}}}`,
		"metadata:\n  labels: {KEY: m1, a: &a b@m1-c}\n  ownerReferences: [{name: *a}]",
		`[{'op':'add','path':'/metadata/labels/KEY~','value':'m1'},{'op':'test','path':'/metadata','value':{'resourceVersion':'FLEET'}}]`,
	} {
		f.Add(uint8(kind), uint8(kind), []byte(short(body)))
	}
	f.Add(uint8(3), uint8(1), envelope(f, podKind, []byte("\x0a\x08\x0a\x06web@m1")))
	f.Fuzz(func(t *testing.T, contentType, resource uint8, data []byte) {
		shape := shapeFor(resources[int(resource)%len(resources)])
		body, err := ParseBody(contentTypes[int(contentType)%len(contentTypes)], data)
		var undone []byte
		if err == nil {
			if named := body.Clusters(shape, members); slices.ContainsFunc(named, func(name string) bool { return !members(name) }) {
				t.Errorf("the body is routed to %q", named)
			}
			undone, err = body.Undo(shape, targetInM1("web"))
		}
		if err != nil {
			if status, ok := errors.AsType[*apierrors.StatusError](err); !ok || status.ErrStatus.Code/100 != 4 {
				t.Fatalf("want a refusal, got %v", err)
			}
			return
		}
		if !json.Valid(undone) {
			t.Fatalf("not JSON: %s", undone)
		}
		metadata := gjson.GetBytes(undone, "metadata")
		if version := metadata.Get("resourceVersion").Str; !slices.Contains([]string{"", "0", memberVersion}, version) {
			t.Errorf("the member gets the version %q", version)
		}
		for _, marks := range []string{"labels", "annotations"} {
			if metadata.Get(marks + "." + gjson.Escape(clusterKey)).Exists() {
				t.Errorf("the member gets %s", metadata.Raw)
			}
		}
	})
}
