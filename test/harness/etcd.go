package harness

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// etcdData is the folder of Fleet.Dir that holds every etcd's data, and the backups.
const etcdData = "etcd"

type etcd struct {
	*process
	url string
	dir string
}

// startEtcd runs an etcd: an empty one, or one on a copy of the data in backup.
func (f *Fleet) startEtcd(ctx context.Context, backup string) (*etcd, error) {
	dir, err := f.tempDir(etcdData)
	if err != nil {
		return nil, err
	}
	clientPort, clientErr := f.ports.next()
	peerPort, peerErr := f.ports.next()
	if err := errors.Join(clientErr, peerErr); err != nil {
		return nil, err
	}
	e := &etcd{url: "http://" + address(clientPort), dir: dir}
	peer := "http://" + address(peerPort)
	cmd := exec.Command(f.repo.path(".tools/bin/etcd"),
		"--data-dir="+dir,
		"--listen-client-urls="+e.url, "--advertise-client-urls="+e.url,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--unsafe-no-fsync", "--quota-backend-bytes=8000000000", "--log-level=warn",
	)
	// The clusters share one revision counter, so a quiet watch cache falls behind it unless it is told. The flag
	// for this has two names across etcd's versions, and an unknown variable does no harm.
	cmd.Env = []string{"ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL=5s"}
	if backup != "" {
		if err := os.CopyFS(dir, os.DirFS(backup)); err != nil {
			return nil, err
		}
	}
	e.process, err = startDaemon(ctx, filepath.Join(f.Dir, "etcd.log"), cmd, func(ctx context.Context) error {
		_, err := get(ctx, http.DefaultClient, e.url+"/health")
		return err
	})
	if err != nil {
		return nil, err
	}
	f.onClose(e.kill)
	return e, nil
}

// copyTo copies the data while etcd is paused. The copy is what a crash would leave, which etcd recovers from.
func (e *etcd) copyTo(dir string) error {
	if err := e.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	var err error = syscall.EINTR
	for errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(e.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	}
	if err == nil {
		err = os.CopyFS(dir, os.DirFS(e.dir))
	}
	return errors.Join(err, e.cmd.Process.Signal(syscall.SIGCONT))
}
