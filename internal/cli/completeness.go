package cli

import (
	"errors"
	"sync/atomic"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"fleetlens.io/fleetlens/internal/cli/report"
	searchv1alpha1 "fleetlens.io/fleetlens/pkg/apis/search/v1alpha1"
)

const exitIncomplete = 3

// completeness is --require-complete, and whether a command's answers have met it.
type completeness struct {
	required bool
	partial  atomic.Bool
}

func (c *completeness) addCompletenessFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&c.required, "require-complete", false, "Exit with 3 if any answer was partial or stale.")
}

// Partial notes that an answer was partial or stale.
func (c *completeness) Partial() { c.partial.Store(true) }

// checkMembers notes the members whose objects are missing or stale.
func (c *completeness) checkMembers(members ...searchv1alpha1.Member) {
	for _, m := range members {
		if !report.IsCurrent(m) {
			c.Partial()
		}
	}
}

// verdict returns a command's error with the exit code that the flag asks for. That code wins over the command's own,
// since "not found" or "no drift" means little in a partial answer. It does not hide that a command was killed or never ran.
func (c *completeness) verdict(err error) error {
	exit, hasCode := errors.AsType[*exitError](err)
	switch {
	case !c.required || !c.partial.Load() && !apierrors.IsServiceUnavailable(err), hasCode && exit.code >= 126:
		return err
	case err != nil && err.Error() != "":
		return &exitError{code: exitIncomplete, cause: err}
	}
	return &exitError{code: exitIncomplete, cause: errors.New("an answer was partial or stale, and --require-complete is set")}
}
