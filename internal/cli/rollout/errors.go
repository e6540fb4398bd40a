package rollout

import (
	"errors"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// longestCause is the length from which the complaint about one field is shortened.
const longestCause = 200

// quotedValue is the start of a complaint that quotes a whole object or list, such as a Job's template.
var quotedValue = regexp.MustCompile(`(?s)^Invalid value: .*[]}]: `)

// fail records why a step cannot be made, in few words and without a Secret's values.
func (s *step) fail(err error) {
	if s.err = err; err == nil {
		return
	}
	text := s.withoutValues(textOf(err))
	if status, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			if long := s.withoutValues(cause.Message); len(long) > longestCause {
				short, _, _ := strings.Cut(quotedValue.ReplaceAllString(long, ""), "\n") // a diff follows, in Go's notation
				text = strings.Replace(text, long, short, 1)
			}
		}
	}
	if text != err.Error() {
		s.err = errors.New(text)
	}
}

// textOf is empty for nil.
func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
