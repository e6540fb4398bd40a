package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/term"
)

var errNoTerminal = errors.New("nothing was written: there is no terminal to ask on, so pass --yes")

// confirm asks whether to write what the preview has shown.
func (c *rolloutCommand) confirm(ctx context.Context) error {
	if c.yes {
		return nil
	}
	keyboard := c.In
	if c.usesStdin && isTerminal(c.ErrOut) {
		name := "/dev/tty"
		if runtime.GOOS == "windows" {
			name = "CONIN$"
		}
		terminal, err := os.Open(name)
		if err != nil {
			return errNoTerminal
		}
		defer terminal.Close()
		keyboard = terminal
	} else if !isTerminal(keyboard) {
		return errNoTerminal
	}
	if isAgreed, err := askYesOrNo(ctx, keyboard, c.ErrOut, "Write these changes?"); err != nil || isAgreed {
		return err
	}
	return errors.New("nothing was written")
}

func isTerminal(stream any) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// askYesOrNo takes anything but yes for no.
func askYesOrNo(ctx context.Context, keyboard io.Reader, screen io.Writer, question string) (bool, error) {
	fmt.Fprintf(screen, "%s [y/N] ", question)
	answer := make(chan string, 1) // a read from a terminal does not end with ctx
	go func() {
		line, _ := bufio.NewReader(keyboard).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		fmt.Fprintln(screen)
		return false, ctx.Err()
	case text := <-answer:
		return text == "y" || text == "yes", nil
	}
}
