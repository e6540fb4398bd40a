// Package report turns an operator's questions into queries, and the answers into reports. It is a client of the
// API, and nothing that it prints can steer a terminal or a spreadsheet.
package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"fleetlens.io/fleetlens/internal/object/rawjson"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	searchclient "fleetlens.io/fleetlens/pkg/generated/clientset/versioned/typed/search/v1alpha1"
)

const pageSize, maxAttempts = 10_000, 5

// Asker asks questions of a fleet.
type Asker struct {
	Queries searchclient.QueryInterface
	// Notes takes what is said about an answer and is no part of it.
	Notes io.Writer
	// Progress, if set, is told what is being waited for.
	Progress Progress
	// Partial, if set, is called for each answer that is partial or stale.
	Partial func()
	// Limited, if set, is called in place of a note when the spec's limit cuts an answer. The total is -1 if it is not known.
	Limited func(total int64)
	// LabelHint says how clusters get labels, for when a selector picks none.
	LabelHint string
	// At, if set, is the moment that every question is about, and that ages are counted up to.
	At *metav1.MicroTime

	noted []string
}

func (a *Asker) note(format string, args ...any) {
	if text := Plain(fmt.Sprintf(format, args...)); !slices.Contains(a.noted, text) {
		a.noted = append(a.noted, text)
		fmt.Fprintln(a.Notes, text)
	}
}

// Noted returns what has been written to Notes so far.
func (a *Asker) Noted() []string { return a.noted }

func (a *Asker) noteLimit(total int64, format string, args ...any) {
	if a.Limited != nil {
		a.Limited(total)
	} else {
		a.note(format, args...)
	}
}

func (a *Asker) notePartial() {
	if a.Partial != nil {
		a.Partial()
	}
}

// Now returns the moment that answers are about.
func (a *Asker) Now() time.Time {
	if a.At != nil {
		return a.At.Local()
	}
	return time.Now()
}

// send is the only way to the server, so that no question about the past is asked about the present.
func (a *Asker) send(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.Query, error) {
	if spec.Changes == nil { // which has times of its own
		spec.At = a.At
	}
	var options metav1.CreateOptions
	if spec.At != nil || spec.Changes != nil { // a server that is older than these fields would drop them
		options.FieldValidation = metav1.FieldValidationStrict
	}
	reply, err := a.Queries.Create(ctx, &searchv1alpha1.Query{Spec: spec}, options)
	if apierrors.IsBadRequest(err) && options.FieldValidation != "" && strings.Contains(err.Error(), `unknown field "spec.`) {
		return nil, errNoHistory
	}
	return reply, err
}

var errNoHistory = errors.New("the server is too old to know the fleet's history: upgrade it")

// CheckPast returns the reason, if the server cannot show a scope as it was at At.
func (a *Asker) CheckPast(ctx context.Context, scope string) error {
	_, err := a.send(ctx, searchv1alpha1.QuerySpec{Scope: scope, Limit: 1})
	return Explain(err)
}

// pages returns all pages as one, up to the spec's limit if it has one.
func (a *Asker) pages(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	defer a.answered()
	var all *searchv1alpha1.QueryStatus
	pending := Pending{What: subjectOf(spec)}
	for wanted, have := spec.Limit, int32(0); all == nil || spec.Continue != "" && (wanted == 0 || have < wanted); {
		if wanted != 0 {
			spec.Limit = min(pageSize, wanted-have)
		} else if spec.Problems == nil && spec.Check == nil && spec.Releases == nil { // those have one page
			spec.Limit = pageSize
		}
		a.asking(pending)
		reply, err := a.send(ctx, spec)
		if err != nil {
			return nil, Explain(err)
		}
		page := &reply.Status
		if all == nil {
			all = page
		} else {
			all.Rows, all.Groups, all.Drift = append(all.Rows, page.Rows...), append(all.Groups, page.Groups...), append(all.Drift, page.Drift...)
		}
		if all != page && spec.Changes != nil { // each page of changes has warnings of its own
			all.Changes, all.Warnings = append(all.Changes, page.Changes...), append(all.Warnings, page.Warnings...)
			all.Complete = all.Complete && page.Complete
		}
		spec.Continue, have = page.Continue, int32(len(all.Rows)+len(all.Groups)+len(all.Drift)+len(all.Changes))
		if spec.Changes == nil { // nobody knows how many changes are to come
			pending.Received, pending.Total = int64(have), min(all.Total, cmp.Or(int64(wanted), all.Total))
		}
	}
	all.Continue = ""
	return all, nil
}

// ask returns an answer, and notes what it lacks. It starts again if a member comes or goes between two pages.
func (a *Asker) ask(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	all, err := a.pages(ctx, spec)
	for attempt := 1; apierrors.IsResourceExpired(err) && attempt < maxAttempts; attempt++ {
		all, err = a.pages(ctx, spec)
	}
	if err != nil {
		return nil, err
	}
	if !all.Complete {
		a.notePartial()
	}
	if len(all.Members) == 0 && spec.Clusters.LabelSelector != nil {
		a.note("Warning: --cluster-selector picks no cluster: %s", a.LabelHint)
	}
	for _, warning := range all.Warnings {
		a.note("Warning: %s", warning)
	}
	for _, u := range all.Unevaluated {
		a.note("Warning: %s could not be evaluated on %s: %s", flagFor(u.Field, spec), Count(u.Objects, "object"), u.Message)
	}
	return all, nil
}

var errNoCluster = errors.New("nothing was searched: check the scope and the selectors")

// survey is ask for a question that is wrong to answer with "none" if no cluster was asked.
func (a *Asker) survey(ctx context.Context, spec searchv1alpha1.QuerySpec) (*searchv1alpha1.QueryStatus, error) {
	status, err := a.ask(ctx, spec)
	if err == nil && len(status.Members) == 0 {
		return nil, errNoCluster
	}
	return status, err
}

func flagFor(field string, spec searchv1alpha1.QuerySpec) string {
	for i, column := range spec.Columns {
		if field == fmt.Sprintf("spec.columns[%d].expression", i) {
			return "column " + column.Name
		}
	}
	return strings.Replace(field, "spec.", "--", 1)
}

// Explain puts the error of a query in the words of the commands, as text that cannot steer a terminal.
func Explain(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok:
		return err
	case apierrors.IsUnexpectedServerError(err) && apierrors.IsNotFound(err):
		return errors.New("this context has no fleet: use a host's context, or pass --contexts '*' to read the clusters of your kubeconfig")
	}
	lines := strings.Split(status.ErrStatus.Message, "\n")
	for i := range lines {
		lines[i] = Plain(lines[i])
	}
	status.ErrStatus.Message = strings.Join(lines, "\n")
	return status
}

// isPartial reports whether an error concerns one kind, so that a report can do without that.
func isPartial(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsServiceUnavailable(err)
}

func (a *Asker) leftOut(kind string, err error) {
	why := err.Error()
	if apierrors.IsNotFound(err) {
		why = "no ResourceRegistry selects them"
	} else if apierrors.IsForbidden(err) {
		why = "you may not list them"
	}
	a.notePartial()
	a.note("Warning: %s are left out: %s", kind, why)
}

// Count writes a number with its noun.
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func parsed(value searchv1alpha1.Value) gjson.Result { return gjson.Parse(rawjson.View(value.Raw)) }

// shown returns a value as a table shows it.
func shown(value gjson.Result) string {
	if !value.IsArray() {
		return value.String()
	}
	var items []string
	for _, item := range value.ForEach {
		items = append(items, item.String())
	}
	return strings.Join(items, ",")
}

// kindName spells a kind as kubectl -o name does.
func kindName(apiVersion, kind string) string {
	return strings.ToLower(schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind().String())
}

func qualifiedName(row searchv1alpha1.Row) string {
	return kindName(row.APIVersion, row.Kind) + "/" + row.Name + "@" + row.Cluster
}

// Some names the first few of a list, and counts the rest.
func Some(names []string, few int) string {
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
