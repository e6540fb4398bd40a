package rollout

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"fleetlens.io/fleetlens/internal/cli/report"
	"fleetlens.io/fleetlens/internal/query/change"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// ClusterAccount is what was planned for one cluster, and what has become of it.
type ClusterAccount struct {
	Cluster string `json:"cluster"`
	// Wave counts from 1, and is 0 for a cluster that has not passed the preview.
	Wave int `json:"wave"`
	// Error is why the cluster as a whole could not take part.
	Error string `json:"error,omitempty"`
	// Healthy is set once the cluster has been judged, and Cause says why it is false.
	Healthy *bool           `json:"healthy,omitempty"`
	Cause   string          `json:"cause,omitempty"`
	Objects []ObjectAccount `json:"objects"`
}

// ObjectAccount is the same for one object.
type ObjectAccount struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// Action is not set if the preview has failed, or has not come this far.
	Action   Action                        `json:"action,omitempty"`
	Fields   []searchv1alpha1.ChangedField `json:"fields,omitempty"`
	Outcome  Outcome                       `json:"outcome"`
	Warnings []string                      `json:"warnings,omitempty"`
	Error    string                        `json:"error,omitempty"`
}

// Account says what has and has not been changed: as a table, with a line for each cluster.
func (p *Plan) Account() *report.Report {
	accounts, rows := []ClusterAccount{}, [][]string{}
	for _, c := range p.clusters {
		accounts = append(accounts, c.account())
		wave := ""
		if c.wave > 0 {
			wave = strconv.Itoa(c.wave)
		}
		result, detail := c.result()
		rows = append(rows, []string{c.Name, wave, result, c.healthInAWord(), detail})
	}
	return report.NewTable([]string{"cluster", "wave", "result", "health", "detail"}, rows, accounts)
}

func (c *cluster) account() ClusterAccount {
	account := ClusterAccount{Cluster: c.Name, Wave: c.wave, Error: textOf(c.err), Objects: []ObjectAccount{}}
	if verdict := c.health.verdict; verdict == healthy {
		account.Healthy = new(true)
	} else if verdict != "" {
		account.Healthy, account.Cause = new(false), verdict
	}
	for _, s := range c.steps {
		account.Objects = append(account.Objects, ObjectAccount{
			APIVersion: s.GroupVersion().String(), Kind: s.Kind, Namespace: s.Namespace, Name: s.Name, Action: s.action, Fields: change.Export(s.fields),
			Outcome: s.outcome, Warnings: slices.Concat(s.left, s.warnings), Error: textOf(s.err),
		})
	}
	return account
}

func (c *cluster) healthInAWord() string {
	switch c.health.verdict {
	case "":
		return "not checked"
	case healthy:
		return "healthy"
	}
	return "not healthy"
}

var outcomeWords = map[Outcome]string{
	Changed: "changed", Unknown: "unknown", RolledBack: "rolled back", NotChanged: "not changed", Unchanged: "unchanged",
}

// objectsInALine is how many objects a line names.
const objectsInALine = 5

// result sums a cluster up in a few words, and names its objects unless all have fared alike.
func (c *cluster) result() (result, detail string) {
	names := map[Outcome][]string{}
	cause := textOf(c.err)
	var left []string
	for _, s := range c.steps {
		names[s.outcome] = append(names[s.outcome], strings.ToLower(s.Kind)+"/"+s.Name)
		if cause == "" && s.err != nil {
			cause = strings.ToLower(s.Kind) + "/" + s.Name + ": " + s.err.Error()
		}
		left = append(left, s.left...)
	}
	if c.wave == 0 {
		return "skipped", cause
	} else if c.health.verdict != healthy {
		cause = cmp.Or(cause, c.health.verdict)
	}
	if names[RolledBack] != nil && names[Changed] == nil && names[Unknown] == nil { // the rest is as it was, too
		delete(names, NotChanged)
	}
	var parts []string
	for _, outcome := range []Outcome{Unknown, Changed, RolledBack, NotChanged} {
		if names[outcome] != nil {
			result = cmp.Or(result, outcomeWords[outcome])
			parts = append(parts, outcomeWords[outcome]+": "+report.Some(names[outcome], objectsInALine))
		}
	}
	if result == outcomeWords[Changed] && (len(parts) > 1 || left != nil) {
		result = "partly changed"
	}
	if len(parts) == 1 {
		parts = nil
	}
	parts = slices.DeleteFunc(slices.Concat(parts, []string{cause}, slices.Compact(left)), func(part string) bool { return part == "" })
	return cmp.Or(result, outcomeWords[Unchanged]), strings.Join(parts, "; ")
}

// AfterInterrupt says where an interrupted run has left things, and how to go on. err is the run's.
func (p *Plan) AfterInterrupt(err error) string {
	anywhere := func(test func(*step) bool) bool {
		return slices.ContainsFunc(p.clusters, func(c *cluster) bool { return c.wave > 0 && c.has(test) })
	}
	isRollback := errors.Is(err, ErrRollbackInterrupted)
	switch {
	case isRollback && anywhere(isWritten):
		return "Interrupted during the rollback. The same command would write the change again: fleetlens revert undoes what is left of it."
	case isRollback:
		return "Interrupted after the rollback, before all was seen to be healthy again."
	case !anywhere(isWritten):
		return "Interrupted. This run has written nothing."
	}
	text := "Interrupted. The same command finishes the job."
	if !anywhere(func(s *step) bool { return changes(s) && (s.outcome == NotChanged || s.outcome == Unknown) }) {
		if text = "Interrupted after the last write."; p.options.Wait {
			text += " The same command waits for health again."
		}
	}
	if p.options.Rollback {
		text += " Nothing was rolled back, and the next run's --rollback does not cover this run's writes."
	}
	return text
}
