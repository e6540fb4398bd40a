package search

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"fleetlens.io/fleetlens/internal/fleet"
	"fleetlens.io/fleetlens/internal/member"
	"fleetlens.io/fleetlens/internal/query/change"
	"fleetlens.io/fleetlens/internal/query/drift"
	"fleetlens.io/fleetlens/internal/query/expr"
	"fleetlens.io/fleetlens/internal/query/fulltext"
	fleetv1alpha1 "fleetlens.io/fleetlens/pkg/apis/fleet/v1alpha1"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const (
	defaultLimit, maxLimit = 100, 10_000
	maxSurveyLimit         = 50_000
	maxNames               = 100 // in kinds, drift.fields and drift.ignore
	maxNamespaces          = 5000
	maxColumns             = 32
	maxKeys                = 8 // in sort and groupBy
	maxTextBytes           = 1024
	maxSelectorBytes       = 16 << 10
)

// plan is a spec that has been checked and compiled, as far as that can be done without the fleet.
type plan struct {
	searchv1alpha1.QuerySpec
	clusters member.Selector
	words    []string
	where    *expression
	columns  []*expression
	page     page
	// selection is set once the members are known.
	selection *fleet.Selection

	driftFields, driftIgnore []drift.Path
	changeIDs                []uint64
}

type expression struct {
	*expr.Program
	field  string
	inputs *inputs
}

func scopeOf(spec searchv1alpha1.QuerySpec) string {
	return cmp.Or(spec.Scope, fleetv1alpha1.ScopeView)
}

func isSurvey(spec searchv1alpha1.QuerySpec) bool {
	return spec.Problems != nil || spec.Check != nil || spec.Releases != nil
}

func specPath(name string, more ...string) *field.Path {
	return field.NewPath("spec").Child(name, more...)
}

// causes collects what is wrong with a spec.
type causes field.ErrorList

func (p *causes) add(path *field.Path, format string, args ...any) {
	*p = append(*p, field.Invalid(path, field.OmitValueType{}, fmt.Sprintf(format, args...)))
}

func (p causes) err() error {
	if len(p) == 0 {
		return nil
	}
	err := apierrors.NewInvalid(searchv1alpha1.SchemeGroupVersion.WithKind("Query").GroupKind(), "", field.ErrorList(p))
	var lines []string
	for i, problem := range p {
		// Without "Invalid value: " before it, a cause starts with its place in the expression.
		err.ErrStatus.Details.Causes[i].Message = problem.Detail
		lines = append(lines, problem.Field+": "+problem.Detail)
	}
	err.ErrStatus.Message = "the query is invalid: " + strings.Join(lines, "\n")
	return err
}

func invalid(path *field.Path, format string, args ...any) error {
	var p causes
	p.add(path, format, args...)
	return p.err()
}

func newPlan(spec searchv1alpha1.QuerySpec) (*plan, error) {
	var bad causes
	if bad.checkSizes(spec); len(bad) > 0 {
		return nil, bad.err()
	}
	bad.checkMode(spec)
	p := &plan{QuerySpec: spec, words: fulltext.Words(spec.Text)}
	p.Namespaces = slices.Compact(slices.Sorted(slices.Values(spec.Namespaces)))
	for i, namespace := range spec.Namespaces {
		bad.checkNamespace(specPath("namespaces").Index(i), namespace)
	}
	var err error
	p.clusters, err = member.NewSelector(spec.Clusters)
	if err != nil {
		bad.add(specPath("clusters"), "%v", err)
	}
	if strings.TrimSpace(spec.Where) != "" {
		p.where = bad.compile(specPath("where"), spec.Where)
		if p.where != nil && !p.where.MayBeBool() {
			bad.add(specPath("where"), "1:1: the result must be true or false")
		}
	}
	for i, column := range spec.Columns {
		path := specPath("columns").Index(i)
		if column.Name == "" || len(column.Name) > 63 || column.Name[0] == '-' || p.column(column.Name) < i {
			bad.add(path.Child("name"), "a column needs a name of its own, of at most 63 bytes, that does not start with -")
		}
		p.columns = append(p.columns, bad.compile(path.Child("expression"), column.Expression))
	}
	if spec.HideSecrets && quotesSecret(spec.FieldSelector) {
		bad.add(specPath("fieldSelector"), "with hideSecrets it cannot select by a value that quotes a Secret")
	}
	if spec.Drift != nil {
		p.driftFields = bad.parsePaths(specPath("drift", "fields"), spec.Drift.Fields)
		p.driftIgnore = bad.parsePaths(specPath("drift", "ignore"), spec.Drift.Ignore)
	}
	if spec.Changes != nil {
		p.changeIDs = bad.parseIDs(specPath("changes", "withIDs"), spec.Changes.WithIDs)
	}
	if len(bad) > 0 {
		return nil, bad.err()
	}
	p.page, err = newPage(spec)
	return p, err
}

// picks reports whether the query could concern a member.
func (p *plan) picks(m *member.Member) bool {
	return p.clusters.Matches(m.Spec()) && (p.Related == nil || p.Related.Cluster == m.Name)
}

// column returns the place of a column, or -1.
func (p *plan) column(name string) int {
	return slices.IndexFunc(p.Columns, func(c searchv1alpha1.Column) bool { return c.Name == name })
}

func (p *causes) checkSizes(spec searchv1alpha1.QuerySpec) {
	atMost := func(name string, size, limit int, unit string) {
		if size > limit {
			p.add(specPath(name), "it has %d %s, and the limit is %d", size, unit, limit)
		}
	}
	atMost("kinds", len(spec.Kinds), maxNames, "entries")
	atMost("namespaces", len(spec.Namespaces), maxNamespaces, "entries")
	atMost("columns", len(spec.Columns), maxColumns, "entries")
	atMost("sort", len(spec.Sort), maxKeys, "entries")
	atMost("groupBy", len(spec.GroupBy), maxKeys, "entries")
	atMost("text", len(spec.Text), maxTextBytes, "bytes")
	atMost("labelSelector", len(spec.LabelSelector), maxSelectorBytes, "bytes")
	atMost("fieldSelector", len(spec.FieldSelector), maxSelectorBytes, "bytes")
	if spec.Drift != nil {
		atMost("drift", len(spec.Drift.Fields)+len(spec.Drift.Ignore), maxNames, "paths")
	}
	if spec.Changes != nil {
		atMost("changes", len(spec.Changes.WithIDs), maxChangeIDs, "IDs")
	}
	if isSurvey(spec) {
		atMost("limit", int(spec.Limit), maxSurveyLimit, "results")
	}
	if spec.Limit < 0 || spec.Limit > maxLimit && !isSurvey(spec) {
		p.add(specPath("limit"), "it must be from 1 to %d: use continue for more", maxLimit)
	}
	if spec.Offset < 0 {
		p.add(specPath("offset"), "it must not be negative")
	}
}

// checkMode refuses the fields that would have no effect.
func (p *causes) checkMode(spec searchv1alpha1.QuerySpec) {
	clusters := spec.Clusters
	set := map[string]bool{
		"kinds": len(spec.Kinds) > 0, "namespaces": len(spec.Namespaces) > 0,
		"clusters":      len(clusters.ClusterNames)+len(clusters.Exclude) > 0 || clusters.LabelSelector != nil,
		"labelSelector": spec.LabelSelector != "", "fieldSelector": spec.FieldSelector != "", "text": spec.Text != "",
		"where": spec.Where != "", "columns": len(spec.Columns) > 0, "sort": len(spec.Sort) > 0,
		"continue": spec.Continue != "", "offset": spec.Offset > 0, "includeObject": spec.IncludeObject,
		"groupBy": len(spec.GroupBy) > 0, "related": spec.Related != nil, "drift": spec.Drift != nil,
		"problems": spec.Problems != nil, "check": spec.Check != nil, "releases": spec.Releases != nil, "changes": spec.Changes != nil,
	}
	const notInSurveys = "kinds fieldSelector text where columns sort continue offset includeObject groupBy related drift"
	excludes := map[string]string{
		"continue": "offset",
		"problems": notInSurveys + " check releases",
		"check":    notInSurveys + " releases",
		"releases": notInSurveys,
		"changes":  "fieldSelector text where columns sort offset includeObject groupBy related drift problems check releases",
		"groupBy":  "includeObject",
		"drift":    "groupBy columns sort includeObject",
		"related":  "groupBy drift kinds clusters namespaces labelSelector fieldSelector text where sort continue offset",
	}
	for _, name := range slices.Sorted(maps.Keys(excludes)) {
		for other := range strings.FieldsSeq(excludes[name]) {
			if set[name] && set[other] {
				p.add(specPath(other), "it does not go with %s", name)
			}
		}
	}
	if spec.Check != nil {
		p.checkSets(spec.Check)
	}
	if spec.Problems != nil && spec.Problems.Since != nil && spec.Problems.Since.Duration <= 0 {
		p.add(specPath("problems", "since"), "it must be more than 0")
	}
	if spec.At != nil && spec.Releases != nil {
		p.add(specPath("at"), "releases are in Secrets, whose values are not recorded")
	}
	if spec.Changes != nil && len(spec.Changes.Name) > maxTextBytes {
		p.add(specPath("changes", "name"), "it has more than %d bytes", maxTextBytes)
	}
	if c := spec.Changes; c != nil && c.CountBy != nil && (c.CountBy.Duration < time.Second || len(c.WithIDs) > 0) {
		p.add(specPath("changes", "countBy"), "it must be at least 1s, and does not go with withIDs")
	}
	if spec.AllKinds && !set["related"] {
		p.add(specPath("allKinds"), "it needs related")
	}
	if set["drift"] && !set["kinds"] {
		p.add(specPath("kinds"), "drift needs the kinds to compare")
	}
	if name := spec.Related; name != nil && (name.Cluster == "" || name.Kind == "" || name.Name == "") {
		p.add(specPath("related"), "it needs a cluster, a kind and a name")
	} else if name != nil && name.Namespace != "" {
		p.checkNamespace(specPath("related", "namespace"), name.Namespace)
	}
}

func (p *causes) checkNamespace(path *field.Path, namespace string) {
	if len(validation.ValidateNamespaceName(namespace, false)) > 0 {
		p.add(path, "%.70q is not a namespace's name", namespace)
	}
}

func (p *causes) compile(path *field.Path, source string) *expression {
	program, err := expr.Compile(source)
	if err != nil {
		p.add(path, "%v", err)
		return nil
	}
	return &expression{program, path.String(), newInputs(program.Reads)}
}

func (p *causes) parsePaths(path *field.Path, texts []string) []drift.Path {
	var paths []drift.Path
	for i, text := range texts {
		parsed, err := drift.ParsePath(text)
		if err != nil {
			p.add(path.Index(i), "%v", err)
		}
		paths = append(paths, parsed)
	}
	return paths
}

func (p *causes) parseIDs(path *field.Path, texts []string) (ids []uint64) {
	for i, text := range texts {
		id, err := change.ParseID(text)
		if err != nil {
			p.add(path.Index(i), "%v", err)
		}
		ids = append(ids, id)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}
