package report

import (
	"cmp"
	"strings"

	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

// Progress follows an Asker's waits. The Asker prints nothing between Asking and Answered.
type Progress interface {
	// Asking is called before each page is asked for.
	Asking(Pending)
	// Answered is called after the last page, or an error.
	Answered()
}

// Pending is an answer that has yet to come in full.
type Pending struct {
	// What follows "waiting for". It may hold the user's own text.
	What string
	// Received and Total count rows, groups or drifted objects. Both are 0 until the first page has come.
	Received, Total int64
}

func (a *Asker) asking(pending Pending) {
	if a.Progress != nil {
		a.Progress.Asking(pending)
	}
}

func (a *Asker) answered() {
	if a.Progress != nil {
		a.Progress.Answered()
	}
}

func subjectOf(spec searchv1alpha1.QuerySpec) string {
	kinds := cmp.Or(strings.Join(spec.Kinds, ", "), "all cached kinds")
	switch {
	case spec.Problems != nil:
		return "the list of problems"
	case spec.Changes != nil:
		return "the changes"
	case spec.Check != nil:
		return "the checks"
	case spec.Releases != nil:
		return "Helm releases"
	case spec.Related != nil:
		return "what belongs with " + spec.Related.Kind + "/" + spec.Related.Name
	case spec.Drift != nil:
		return "the comparison of " + kinds
	}
	return kinds
}
