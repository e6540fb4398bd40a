package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

var noon = time.Date(2024, 3, 1, 12, 0, 0, 0, time.Local)

func minute(n int) metav1.MicroTime {
	return metav1.NewMicroTime(noon.Add(time.Duration(n) * time.Minute))
}

func field(path, before, after string) searchv1alpha1.ChangedField {
	return searchv1alpha1.ChangedField{Path: path, Before: searchv1alpha1.Value{Raw: []byte(before)}, After: searchv1alpha1.Value{Raw: []byte(after)}}
}

// rollout is a new image for web in a cluster, some minutes after noon.
func rollout(cluster string, at int, from, to string) searchv1alpha1.Change {
	return searchv1alpha1.Change{
		ID: fmt.Sprint(cluster, "-", at), Time: minute(at), Type: searchv1alpha1.ChangeUpdated, Manager: "helm", Group: to,
		ObjectRef: searchv1alpha1.ObjectRef{Cluster: cluster, APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: "web"},
		Fields:    []searchv1alpha1.ChangedField{field("spec.template.spec.containers[name=web].image", strconv.Quote(from), strconv.Quote(to))},
	}
}

func podHealth(name string, at int, health string) searchv1alpha1.Change {
	c := rollout("m1", at, "", health)
	c.Kind, c.Name, c.Health, c.Manager, c.Fields = "Pod", name, health, "kubelet", []searchv1alpha1.ChangedField{field("status.phase", `"a"`, `"b"`)}
	return c
}

// recorded is a complete answer, given its changes oldest first.
func recorded(changes ...searchv1alpha1.Change) answer {
	changes = slices.Clone(changes)
	slices.Reverse(changes)
	return answer{
		Complete: true, Members: []searchv1alpha1.QueryMember{{Name: "m1"}}, Changes: changes,
		History: &searchv1alpha1.HistoryStatus{Since: minute(0), Until: minute(60)},
	}
}

// asking answers by a function.
type asking func(searchv1alpha1.QuerySpec) (answer, error)

func (f asking) Create(_ context.Context, q *searchv1alpha1.Query, _ metav1.CreateOptions) (*searchv1alpha1.Query, error) {
	status, err := f(q.Spec)
	return &searchv1alpha1.Query{Status: searchv1alpha1.QueryStatus(status)}, err
}

var padding = regexp.MustCompile(`(\S) {3,}`)

// tidy leaves out noon's date, and has a bar between a table's cells.
func tidy(text string) string {
	return padding.ReplaceAllString(strings.ReplaceAll(text, noon.Format(time.DateOnly)+" ", ""), "$1 | ")
}

func printedChanges(t *testing.T, a *Asker, limit int32, format string) string {
	t.Helper()
	var out strings.Builder
	a.Notes = &out
	r, err := a.Changes(t.Context(), searchv1alpha1.QuerySpec{Changes: &searchv1alpha1.ChangesSpec{}, Limit: limit}, format)
	if err == nil {
		err = r.Print(&out, &out, format, false)
	}
	if err != nil {
		t.Fatal(err)
	}
	return tidy(out.String())
}

func TestTheTimelineHasALineForEachThingThatHappened(t *testing.T) {
	afterGap := rollout("m3", 200, "v2", "v3")
	afterGap.Since, afterGap.User = new(minute(190)), "alice"
	got := printedChanges(t, recorded(
		rollout("m1", 0, "v1", "v2"), rollout("m1", 5, "v2", "v1"), // a canary, which is taken back
		rollout("m2", 20, "v1", "v2"), podHealth("web-a", 21, "NotReady"), rollout("m1", 22, "v0", "v2"),
		podHealth("web-a", 23, "Recovered"), podHealth("web-a", 24, "NotReady"), podHealth("web-b", 25, "NotReady"),
		rollout("m3", 100, "v1", "v2"), afterGap,
	).asker(), 0, "table")
	want := `WHEN | CLUSTERS | NAMESPACE | OBJECT | BY | CHANGE | ID
15:10:00 to 15:20:00 | m3 | shop | deployment/web | alice | image: v2 → v3 | m3-200
13:40:00 | m3 | shop | deployment/web | helm | image: v1 → v2 | m3-100
12:21:00 to 12:25:00 | m1 | shop | pod/web-a +1 more | kubelet | NotReady 3 times | m1-21 +2
12:23:00 | m1 | shop | pod/web-a | kubelet | Recovered | m1-23
12:20:00 to 12:22:00 | m1,m2 | shop | deployment/web | helm | image: <various> → v2 | m2-20 +1
12:05:00 | m1 | shop | deployment/web | helm | image: v2 → v1 | m1-5
12:00:00 | m1 | shop | deployment/web | helm | image: v1 → v2 | m1-0
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestEveryChangeIsInOneLineOfTheTimeline(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var changes []searchv1alpha1.Change
		for at := 0; len(changes) < 40; at += 1 + random.IntN(25) {
			changes = append(changes, rollout(fmt.Sprint("m", random.IntN(5)), at, "v0", fmt.Sprint("v", random.IntN(3))))
		}
		seen := map[string]bool{}
		for _, e := range timeline(recorded(changes...).Changes) {
			for i, c := range e {
				isRepeat := slices.ContainsFunc(e[:i], func(other *searchv1alpha1.Change) bool { return other.Cluster == c.Cluster })
				if seen[c.ID] || isRepeat || c.Group != e[0].Group || c.Time.Sub(e[max(i-1, 0)].Time.Time) > longestPause {
					t.Fatalf("%s does not belong in %q", c.ID, e.row())
				}
				seen[c.ID] = true
			}
		}
		if len(seen) != len(changes) {
			t.Fatalf("%d of %d changes are shown", len(seen), len(changes))
		}
	}
}

func TestAnAccountShowsWhatDiffers(t *testing.T) {
	long := "registry.example/some/very/long/path/to/the/team/api:"
	secret := field("data.password", `"(hidden)"`, `"(hidden)"`)
	secret.Hidden = true
	type fields = []searchv1alpha1.ChangedField
	for want, c := range map[string]searchv1alpha1.Change{
		"image: a → b, +3 more": {MoreFields: 1, Fields: fields{
			field("metadata.labels.v", "1", "2"), field("spec.replicas", "1", "2"), field("spec.template.spec.containers[name=web].image", `"a"`, `"b"`),
		}},
		"image: …h/to/the/team/api:2.1 → …h/to/the/team/api:2.2": {Fields: fields{field("spec.containers[name=a].image", `"`+long+`2.1"`, `"`+long+`2.2"`)}},
		"data[app.conf]: pool=5 → pool=0":                        {Fields: fields{field("data[app.conf]", `"a\npool=5\nz\n"`, `"a\npool=0\nz\n"`)}},
		"data.x: <no line> → b":                                  {Fields: fields{field("data.x", `"a\n"`, `"a\nb\n"`)}},
		`port: 80 → "80"`:                                        {Fields: fields{field("spec.port", "80", `"80"`)}},
		`labels.a: <not set> → ""`:                               {Fields: fields{field("metadata.labels.a", "null", `""`)}},
		"data.password: changed (hidden)":                        {Fields: fields{secret}},
		"restarted":                                              {Fields: fields{field("spec.template.metadata.annotations[kubectl.kubernetes.io/restartedAt]", "", `"t"`)}},
		"Cordoned, unschedulable: <not set> → true":              {Health: "Cordoned", Fields: fields{field("spec.unschedulable", "", "true"), field("status.a", "1", "2")}},
		"revision 3 (reconstructed)":                             {Reconstructed: true, Message: "revision 3 (from a ReplicaSet)"},
		"BackOff, it fails (reconstructed)":                      {Reconstructed: true, Health: "BackOff", Message: "BackOff: it fails (from an Event)"},
		"Deleted":                                                {Type: searchv1alpha1.ChangeDeleted},
	} {
		if c.Type == "" {
			c.Type = searchv1alpha1.ChangeUpdated
		}
		if got := (entry{&c}).account(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestADiffShowsEachFieldAndTheLinesOfAText(t *testing.T) {
	c := rollout("m1", 0, "v1", "v2")
	c.User, c.MoreFields = "alice", 2
	c.Fields = append(c.Fields, field("spec.paused", "", "true"), field("data.conf", `"1\n2\n3\n4\n5\n"`, `"1\n2\n3\n4\n\u001b[2J"`))
	want := `deployment.apps/web@m1 in namespace shop
  Updated at 12:00:00 by alice with helm, ID m1-0
  spec.template.spec.containers[name=web].image
  - "v1"
  + "v2"
  spec.paused
  - <not set>
  + true
  data.conf
  @ line 3
    3
    4
  - 5
  + \x1b[2J
  \ no line break at the end
  and 2 more fields, too many to keep

`
	if got := printedChanges(t, recorded(c).asker(), 0, "diff"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAChangeCannotSteerATerminalInAnyFormat(t *testing.T) {
	c := rollout("m1", 0, "v1", "\u202e")
	c.Manager, c.Name, c.Message = "\x1b[2J", "a\u009b", "b\x07"
	for _, format := range ChangeFormats {
		if got := printedChanges(t, recorded(c).asker(), 0, format); got == "" || strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && steers(r) }) {
			t.Errorf("-o %s printed %q", format, got)
		}
	}
}

func TestNoChangesIsSaidOnlyOfWhatWasLookedAt(t *testing.T) {
	a := recorded()
	if got := printedChanges(t, a.asker(), 0, "table"); !strings.HasPrefix(got, "No changes between 12:00:00 and 13:00:00. --all") {
		t.Errorf("a complete answer: %s", got)
	}
	if got := printedChanges(t, a.asker(), 0, "json"); got != "[]\n" {
		t.Errorf("as JSON: %s", got)
	}
	a.Complete = false
	if got := printedChanges(t, a.asker(), 0, "table"); !strings.Contains(got, "in what could be searched") {
		t.Errorf("a partial answer: %s", got)
	}
	a.History = nil
	if _, err := a.asker().Changes(t.Context(), searchv1alpha1.QuerySpec{Changes: &searchv1alpha1.ChangesSpec{}}, "json"); !errors.Is(err, errNoHistory) {
		t.Errorf("a server that has ignored the question: %v", err)
	}
}

func TestChangesArePagedAndACutListSaysSo(t *testing.T) {
	var isPartial bool
	a := Asker{Partial: func() { isPartial = true }, Queries: asking(func(spec searchv1alpha1.QuerySpec) (answer, error) {
		n, _ := strconv.Atoi(spec.Continue)
		if n == 3 {
			last := recorded()
			last.Complete, last.Warnings = false, []string{"a gap"}
			return last, nil
		}
		page := recorded(rollout(fmt.Sprint("m", n), 9-n, "v1", "v2"))
		page.Continue = strconv.Itoa(n + 1)
		return page, nil
	})}
	const two = "deployment.apps/web@m0\ndeployment.apps/web@m1\n"
	if got := printedChanges(t, new(a), 2, "name"); !strings.HasPrefix(got, "Showing only the newest 2 changes, back to 12:08:00.") || !strings.HasSuffix(got, two) {
		t.Errorf("two of three: %s", got)
	}
	for _, limit := range []int32{3, 0} {
		if got := printedChanges(t, new(a), limit, "name"); got != "Warning: a gap\n"+two+"deployment.apps/web@m2\n" || !isPartial {
			t.Errorf("with the limit %d: %s", limit, got)
		}
	}
}

// followed returns what a follower prints while the server gives these answers in turn. An empty one is a failure.
func followed(t *testing.T, format string, answers ...answer) (out, notes string) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var printed, said strings.Builder
		var since *metav1.MicroTime
		a := &Asker{Notes: &said, Queries: asking(func(spec searchv1alpha1.QuerySpec) (next answer, _ error) {
			if !spec.Changes.Since.Equal(since) || since != nil && spec.Limit != pageSize {
				t.Errorf("asked for %d since %v, want all since %v", spec.Limit, spec.Changes.Since, since)
			}
			if len(answers) == 0 {
				stop()
			} else {
				next, answers = answers[0], answers[1:]
			}
			if next.History == nil {
				return next, io.ErrUnexpectedEOF
			}
			next.History.Until = minute(60 - len(answers))
			if since != nil {
				next.History.Since = *since
			}
			since = &next.History.Until
			return next, nil
		})}
		if err := a.FollowChanges(ctx, searchv1alpha1.QuerySpec{Changes: &searchv1alpha1.ChangesSpec{}, Limit: 5}, &printed, format, false); !errors.Is(err, context.Canceled) {
			t.Errorf("it ended with %v", err)
		}
		out, notes = tidy(printed.String()), tidy(said.String())
	})
	return out, notes
}

func TestAFollowerPrintsEachChangeAndWarningOnceThroughAnOutage(t *testing.T) {
	one, two, three := rollout("m1", 1, "v0", "v1"), rollout("m1", 2, "v1", "v2"), rollout("m1", 3, "v2", "v3")
	for format, want := range map[string]string{
		"table": `^WHEN.*\n12:01:00.*\n12:02:00.*\n12:03:00.*\n$`,
		"csv":   `^time,.*\n.*m1-1\n.*m1-2\n.*m1-3\n$`,
		"json":  `^\{"id":"m1-1".*\}\n\{"id":"m1-2".*\}\n\{"id":"m1-3".*\}\n$`,
		"yaml":  `^(---\napiVersion(.|\n)*?id: m1-\d(.|\n)*?){3}$`,
	} {
		first, second := recorded(one, two), recorded(two)
		first.Warnings, second.Warnings = []string{"prod-1 is stale for 5s"}, []string{"prod-1 is stale for 6s", "prod-2 is stale for 1s"}
		out, notes := followed(t, format, first, second, answer{}, answer{}, recorded(two, three))
		if !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("-o %s printed\n%s", format, out)
		}
		if notes != `Warning: prod-1 is stale for 5s
Warning: prod-2 is stale for 1s
Warning: no changes are shown after 12:57:00 until the server answers again: unexpected EOF
Following again, from 12:57:00.
` {
			t.Errorf("the notes are\n%s", notes)
		}
	}
}

func TestAFollowerLooksBackForWhatIsReconstructed(t *testing.T) {
	for _, c := range []struct {
		limit       int32
		until, want time.Duration
	}{
		{0, time.Hour, time.Hour - overlap},
		{0, time.Second, 0},
		{1, time.Minute + time.Second, time.Minute}, // what the limit has cut off does not come later
	} {
		status := searchv1alpha1.QueryStatus(recorded(rollout("m1", 1, "v1", "v2")))
		status.History.Until.Time, status.History.Gaps = noon.Add(c.until), []searchv1alpha1.Gap{{Since: minute(0)}}
		f := follower{spec: searchv1alpha1.QuerySpec{Changes: &searchv1alpha1.ChangesSpec{}, Limit: c.limit}}
		if f.advance(&status); f.spec.Changes.Since.Sub(noon) != c.want {
			t.Errorf("after %+v, it goes on from %v", c, f.spec.Changes.Since)
		}
	}
}

func TestProblemsNameTheLatestChangeAsOfTheirMoment(t *testing.T) {
	older, newer := rollout("m1", 1, "v1", "v2"), rollout("m2", 5, "v1", "v2")
	newer.Kind, newer.Name, newer.Fields = "ConfigMap", "settings", []searchv1alpha1.ChangedField{field("data.pool", `"5"`, `"0"`)}
	a := recorded()
	for _, c := range []*searchv1alpha1.Change{&older, &newer} {
		ref := older.ObjectRef
		ref.Cluster = c.Cluster
		a.Problems = append(a.Problems, searchv1alpha1.Problem{ObjectRef: ref, Since: metav1.NewTime(minute(6).Time), Group: "g", LastChange: c})
	}
	printed := func(format string) string {
		asker := a.asker()
		asker.At = new(minute(20))
		var out strings.Builder
		r, err := asker.Problems(t.Context(), searchv1alpha1.QuerySpec{Problems: &searchv1alpha1.ProblemsSpec{}})
		if err != nil || r.Print(&out, io.Discard, format, false) != nil {
			t.Fatal(err)
		}
		return tidy(out.String())
	}
	if got := printed("table"); !strings.Contains(got, "| 14m |") || !strings.HasSuffix(got, "| 15m ago in m2 by helm, configmap/settings data.pool: 5 → 0\n") {
		t.Errorf("the table is\n%s", got)
	}
	if got := printed("csv"); !strings.Contains(got, ",root,last change\n") || !strings.Contains(got, "19m ago by helm, image: v1 → v2") {
		t.Errorf("the CSV is\n%s", got)
	}
	a.Problems[0].LastChange, a.Problems[1].LastChange = nil, nil
	if got := printed("table") + printed("wide"); strings.Contains(got, "LAST CHANGE") {
		t.Errorf("an empty column is shown:\n%s", got)
	}
}
