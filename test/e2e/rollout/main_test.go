//go:build !race

// Package rollout tests diff, apply and revert on the demo's fleet, whose members have real controllers. It is too slow
// with the race detector, so make test-rollout runs it without.
package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/hack/demo/sample"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/test/e2e/fixture"
	"fleetlens.io/fleetlens/test/harness"
)

var (
	fleet *harness.Fleet
	admin *harness.User
)

func TestMain(m *testing.M) {
	harness.RunSuite(m, sample.Options(), func(ctx context.Context, started *harness.Fleet) error {
		story, err := sample.Play(ctx, started)
		fleet, admin = started, story.Admin
		fixture.Use(fleet, admin)
		return err
	})
}

// engineer is someone at a laptop, who works in a namespace of their own.
type engineer struct {
	*fixture.Laptop
	t *testing.T
}

// newEngineer returns one whose current context has a config, or for nil one who has only the members' own contexts.
func newEngineer(t *testing.T, config *rest.Config) *engineer {
	if config == nil {
		return &engineer{fixture.NewLaptop(t, fixture.Contexts("m1", "m2", "m3")), t}
	}
	e := &engineer{fixture.NewLaptop(t, nil), t}
	e.use(config)
	return e
}

func (e *engineer) use(config *rest.Config) {
	harness.Must(e.t, harness.WriteKubeconfig(e.Source, "fleet", map[string]*rest.Config{"fleet": config}))
}

// expand makes documents of manifests that are one on each line, in which NS stands for the engineer's namespace.
func (e *engineer) expand(manifests ...string) string {
	return fixture.InNamespace("---\n"+strings.Join(manifests, "\n---\n"), e.Namespace)
}

// save writes app.yaml.
func (e *engineer) save(manifests ...string) { e.Write("app.yaml", e.expand(manifests...)) }

func (e *engineer) words(line string) []string {
	return strings.Fields(fixture.InNamespace(line, e.Namespace) + " -n " + e.Namespace)
}

func (e *engineer) start(line string) *fixture.Process {
	return e.Start(nil, e.Binary, e.words(line)...)
}

// ends checks a command's exit code, and that it has printed some texts. Runs of white space count as one space.
func (e *engineer) ends(p *fixture.Process, code int, texts ...string) string {
	e.t.Helper()
	if got := p.ExitCode(); got != code {
		e.t.Fatalf("%s: exit code %d, want %d", p, got, code)
	}
	printed := strings.ReplaceAll(strings.Join(strings.Fields(p.Printed()), " "), e.Namespace, "NS")
	harness.Must(e.t, fixture.Lacks(printed, texts...))
	return printed
}

func (e *engineer) run(line string, code int, texts ...string) string {
	e.t.Helper()
	return e.ends(e.start(line), code, texts...)
}

// kubectl goes straight to a member, as a rival does.
func (e *engineer) kubectl(member, line string) string {
	e.t.Helper()
	return fleet.Member(member).Kubectl().Must(e.t, e.words(line)...)
}

// plant makes objects in some members, as a manager.
func (e *engineer) plant(manager, members string, manifests ...string) {
	e.t.Helper()
	for member := range strings.FieldsSeq(members) {
		fleet.Member(member).Kubectl().WithStdin(e.expand(manifests...)).Must(e.t, e.words("apply --server-side --force-conflicts -f - --field-manager "+manager)...)
	}
}

// collections has the path of each kind that the tests look at. Asking without kubectl saves most of their processor time.
var collections = map[string]string{
	"cm": "/api/v1/namespaces/NS/configmaps/", "secret": "/api/v1/namespaces/NS/secrets/", "svc": "/api/v1/namespaces/NS/services/",
	"deploy": "/apis/apps/v1/namespaces/NS/deployments/", "namespace": "/api/v1/namespaces/", "node": "/api/v1/nodes/",
}

// wants checks a field of an object, by its gjson path, in m1, m2 and m3. One that is not there is "-".
func (e *engineer) wants(object, path, want string) {
	e.t.Helper()
	kind, name, _ := strings.Cut(object, "/")
	var got []string
	for _, m := range fleet.Members {
		body, err := m.Client.CoreV1().RESTClient().Get().AbsPath(fixture.InNamespace(collections[kind]+name, e.Namespace)).DoRaw(e.t.Context())
		if apierrors.IsNotFound(err) {
			body, err = nil, nil
		}
		harness.Must(e.t, err)
		got = append(got, cmp.Or(gjson.GetBytes(body, path).String(), "-"))
	}
	if strings.Join(got, " ") != want {
		e.t.Fatalf("%s has %s = %q, want %s", object, path, got, want)
	}
}

// changeID waits for a number of changes of a type to an object, and returns the ID of the newest.
func (e *engineer) changeID(object string, changeType searchv1alpha1.ChangeType, count int) (id string) {
	e.t.Helper()
	harness.Eventually(e.t, func(context.Context) error {
		p := e.start("changes -o json " + object)
		var changes []searchv1alpha1.Change
		if p.ExitCode(); json.Unmarshal([]byte(p.Out.String()), &changes) != nil {
			return fmt.Errorf("changes printed %s", p.Printed())
		}
		var ids []string
		for _, c := range changes {
			if c.Type == changeType && c.Health == "" {
				ids = append(ids, c.ID)
			}
		}
		if len(ids) != count {
			return fmt.Errorf("want %d of %s: %s", count, changeType, p.Printed())
		}
		id = ids[0]
		return nil
	})
	return id
}

func configMap(data string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {` + data + `}}`
}

const image = "spec.template.spec.containers.0.image"

// deployment returns one whose container has an image of a tag, and perhaps more fields.
func deployment(tag, more string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:` + tag + `", ` + more + `}]}}}}`
}

// definition returns the CRD of gizmo, with some properties.
func definition(properties string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gizmos.NS.example.com}, spec: {group: NS.example.com, scope: Namespaced,
  names: {plural: gizmos, kind: Gizmo}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {` + properties + `}}}}]}}`
}

func gizmo(fields string) string {
	return `{apiVersion: NS.example.com/v1, kind: Gizmo, metadata: {name: g}, ` + fields + `}`
}
