package fleet

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/warning"
)

// Errorf returns a Status error with the reason that goes with its code.
func Errorf(code int, format string, args ...any) *apierrors.StatusError {
	reason := metav1.StatusReason(strings.ReplaceAll(http.StatusText(code), " ", ""))
	if code == http.StatusGone {
		reason = metav1.StatusReasonExpired
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: int32(code), Reason: reason, Message: fmt.Sprintf(format, args...),
	}}
}

// RetryLater returns a 503 that clients retry by themselves. It is only for requests that changed nothing.
func RetryLater(format string, args ...any) *apierrors.StatusError {
	err := Errorf(http.StatusServiceUnavailable, format, args...)
	err.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	return err
}

// maxWarnings bounds a reply's headers when much of a large fleet is down.
const maxWarnings = 12

// Warn adds Warning headers to the reply that ctx belongs to.
func Warn(ctx context.Context, warnings ...string) {
	if more := len(warnings) - maxWarnings; more > 0 {
		warnings = append(slices.Clone(warnings[:maxWarnings]), fmt.Sprintf("and %d more: see the fleet's members", more))
	}
	for _, text := range warnings {
		// A warning with a control character would be dropped, and these quote what members say.
		warning.AddWarning(ctx, "", strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, text))
	}
}

// Some joins the first few of many names, for a message.
func Some(names []string) string {
	if more := len(names) - maxWarnings; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxWarnings], ", "), more)
	}
	return strings.Join(names, ", ")
}
