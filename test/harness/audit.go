package harness

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// The stage RequestReceived is left out because it comes before impersonation, and so does not show the caller.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: ["system:apiserver", "` + HarnessUser + `"]}
- {level: Metadata}
`

// AuditLog reads what a cluster has been asked, by anyone but itself and HarnessUser.
type AuditLog struct {
	path   string
	offset int64
}

func (c *Cluster) auditPath() string {
	return filepath.Join(c.dir, "audit.log")
}

// Audit returns the cluster's audit log from now on.
func (c *Cluster) Audit() AuditLog {
	log := AuditLog{path: c.auditPath()}
	if info, err := os.Stat(log.path); err == nil {
		log.offset = info.Size()
	}
	return log
}

// Events returns the records so far. One can be written just after its reply was sent, so wait for it. A watch or
// a stream has two: when it starts, and when it ends.
func (l AuditLog) Events() ([]auditv1.Event, error) {
	file, err := os.Open(l.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.Seek(l.offset, io.SeekStart); err != nil {
		return nil, err
	}
	var events []auditv1.Event
	for reader, first := bufio.NewReader(file), true; ; first = false {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return events, nil
		} else if err != nil {
			return nil, err
		}
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err == nil {
			events = append(events, event)
		} else if !first { // the offset can fall inside a line that was being written
			return nil, err
		}
	}
}
