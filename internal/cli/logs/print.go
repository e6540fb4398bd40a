package logs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"fleetlens.io/fleetlens/internal/cli/report"
)

// timeLayout has a fixed width, so that the lines stay aligned and sort as text.
const timeLayout = "2006-01-02T15:04:05.000000000Z"

// Printer is the Output that writes to a terminal or a pipe. Nothing that it prints can steer a terminal.
type Printer struct {
	Out, Notes io.Writer
	// JSON prints an object for each line. Otherwise Timestamps and Namespaces add those to what comes before the text.
	JSON, Timestamps, Namespaces bool
	// Partial, if set, is called for each note that says that something is missing.
	Partial func()
}

// Lines writes them all at once, so that a note cannot land within one.
func (p *Printer) Lines(lines []Line) error {
	var text bytes.Buffer
	if !p.JSON {
		for _, line := range lines {
			p.format(&text, line)
		}
		_, err := text.WriteTo(p.Out)
		return err
	}
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for _, line := range lines {
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	_, err := io.WriteString(p.Out, report.PlainJSON(text.String()))
	return err
}

func (p *Printer) format(text *bytes.Buffer, line Line) {
	if p.Timestamps {
		text.WriteString(line.Time.UTC().Format(timeLayout) + " ")
	}
	pod := line.Pod
	if p.Namespaces {
		pod = line.Namespace + "/" + pod
	}
	text.WriteString(report.Plain(line.Cluster + " " + pod + " " + line.Container + " " + line.Text))
	if line.Truncated {
		text.WriteString(" [truncated]")
	}
	text.WriteByte('\n')
}

// Note prints a note, as a Warning if it is one.
func (p *Printer) Note(note Note) {
	prefix := "Note"
	if note.IsWarning() {
		prefix = "Warning"
	}
	fmt.Fprintf(p.Notes, "%s: %s\n", prefix, report.Plain(note.String()))
	if note.Missing && p.Partial != nil {
		p.Partial()
	}
}
