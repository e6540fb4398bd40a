package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/printers"
)

// exitError ends the program with a code other than 1. Without a cause, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

// Report prints a command's error as kubectl would, and returns the exit code. ctx is the command's, which a
// signal ends.
func Report(ctx context.Context, stderr io.Writer, err error) int {
	if err == nil {
		return 0
	}
	code, prefix := 1, "error"
	var exit *exitError
	switch {
	case errors.As(err, &exit):
		code = exit.code
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		return 130
	case apierrors.ReasonForError(err) != "":
		prefix = fmt.Sprintf("Error from server (%s)", apierrors.ReasonForError(err))
	}
	if err.Error() != "" {
		fmt.Fprintf(stderr, "%s: %s\n", prefix, printers.EscapeTerminal(err.Error()))
	}
	return code
}
