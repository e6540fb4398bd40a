package mcp

import (
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
	"fleetlens.io/fleetlens/pkg/generated/clientset/versioned"
)

// call is one call of a tool, which fills in its answer.
type call struct {
	*answer
	options *Options
	fleet   Fleet
	client  versioned.Interface
	asker   *report.Asker
	// scope is read-only. within, unless it is nil, has the only clusters of it that may be asked.
	scope  string
	within []string
	// searched has the members that the latest query has asked.
	searched []string
	// canRevert is set once a change has come whose earlier values are on record.
	canRevert bool
}

const seeWarnings = "see the warnings"

func (s *server) begin(ctx context.Context, a *answer) (_ *call, err error) {
	c := &call{answer: a, options: &s.Options}
	if c.fleet, err = s.Open(ctx); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(c.fleet.Missing)) {
		c.miss("unusable context", name)
		c.notes = append(c.notes, c.fleet.Missing[name])
	}
	// An answer has its warnings in full, and the headers only the first few.
	c.fleet.Root.WarningHandler, c.fleet.Root.QPS = rest.NoWarnings{}, -1
	if c.client, err = versioned.NewForConfig(c.fleet.Root); err != nil {
		return nil, err
	}
	c.asker = &report.Asker{Queries: c, Notes: c, Partial: func() { c.lack(seeWarnings) }, Limited: c.noteLimit, LabelHint: c.fleet.LabelHint}
	return c, c.explain(c.chooseScope(ctx))
}

// Create is the way of every query whose objects can reach an answer, so none can leave the scope or see a Secret. Only
// logs.Collect asks its own, for the names of pods. It notes what the answer lacks.
func (c *call) Create(ctx context.Context, query *searchv1alpha1.Query, options metav1.CreateOptions) (_ *searchv1alpha1.Query, err error) {
	spec := &query.Spec
	if spec.Related != nil {
		_, err = c.confine([]string{spec.Related.Cluster})
	} else {
		spec.Clusters.ClusterNames, err = c.confine(spec.Clusters.ClusterNames)
	}
	if err != nil {
		return nil, err
	}
	// Without strict validation, an older server would drop hideSecrets and answer.
	spec.Scope, spec.HideSecrets, options.FieldValidation = c.scope, true, metav1.FieldValidationStrict
	reply, err := report.NewQueries(c.client.SearchV1alpha1().RESTClient()).Create(ctx, query, options)
	if apierrors.IsBadRequest(err) && strings.Contains(err.Error(), `unknown field "spec.`) {
		return nil, advise("The fleet's server is too old to hide all Secrets from an assistant. An administrator has to upgrade it.")
	} else if err == nil {
		c.noteStatus(spec, &reply.Status)
	}
	return reply, err
}

func (c *call) noteStatus(spec *searchv1alpha1.QuerySpec, status *searchv1alpha1.QueryStatus) {
	if len(status.Members) == 0 {
		c.lack("no cluster was searched")
	}
	if len(status.UnknownNamespaces) > 0 { // "all" or a typo would otherwise get "none"
		c.lack(seeWarnings)
	}
	c.searched = nil
	for _, m := range status.Members {
		c.searched = append(c.searched, m.Name)
		if m.State != searchv1alpha1.MemberCurrent {
			c.miss(string(m.State), m.Name)
		}
	}
	for _, u := range status.Unchecked {
		if spec.Related == nil { // for a tree, the Asker knows whether it matters
			c.miss("partly unchecked", u.Clusters...)
		}
	}
	if status.History != nil {
		for _, gap := range status.History.Gaps {
			c.miss("gap in the history", gap.Clusters...)
		}
	}
	for _, u := range status.Unevaluated {
		if u.Field == "spec.text" {
			c.lack("the hidden parts of some objects were not searched")
		} else if u.Field == "spec.where" || len(spec.GroupBy) > 0 { // in a row, the empty cell shows it
			c.lack("an expression failed on some objects")
			c.next = celHelp
		}
	}
	c.canRevert = c.canRevert || slices.ContainsFunc(status.Changes, func(change searchv1alpha1.Change) bool {
		return change.Kind != "Secret" && (!change.Reconstructed || len(change.Fields) > 0)
	})
}

// Write takes the Asker's notes, which come a line at a time.
func (c *call) Write(note []byte) (int, error) {
	c.notes = append(c.notes, inToolTerms.Replace(strings.TrimSuffix(string(note), "\n")))
	return len(note), nil
}

func (c *call) noteLimit(total int64) {
	if c.isLimited = true; total < 0 {
		c.lack("there are older ones past the limit")
	} else {
		c.lack("%d match in all, which is past the limit", total)
	}
}

// show adds a report to the answer, in one of the formats of Report.Lines.
func (c *call) show(r *report.Report, format string, err error) error {
	if err != nil {
		return err
	}
	header, lines, none := r.Lines(format)
	if c.header = c.fit(header).text; none != "" {
		c.notes = slices.Insert(c.notes, 0, inToolTerms.Replace(none))
	}
	for _, text := range lines {
		c.add(text)
	}
	return nil
}
