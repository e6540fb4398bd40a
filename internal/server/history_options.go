package server

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"fleetlens.io/fleetlens/internal/history"
	"fleetlens.io/fleetlens/internal/object/quantity"
)

// HistoryOptions are the flags of the record of changes.
type HistoryOptions struct {
	Dir       string
	Retention days
	Size      size
}

// NewHistoryOptions returns the defaults, with which nothing is recorded.
func NewHistoryOptions() HistoryOptions {
	return HistoryOptions{Retention: days(7 * day), Size: size{resource.MustParse("10Gi")}}
}

// AddFlags adds the flags.
func (o *HistoryOptions) AddFlags(fs *pflag.FlagSet) {
	fs.StringVar(&o.Dir, "history-dir", o.Dir, "Record the fleet's changes in this folder, for fleetlens changes and fleetlens at. Each process needs its own.")
	fs.Var(&o.Retention, "history-retention", "How long a change is kept, such as 36h or 30d.")
	fs.Var(&o.Size, "history-size", "The most that the files in --history-dir may take. The oldest changes go first.")
}

// Validate returns what is wrong with the options.
func (o *HistoryOptions) Validate() (errs []error) {
	if o.Retention < days(time.Second) {
		errs = append(errs, errors.New("--history-retention must be at least 1s"))
	}
	if o.Size.Value() < history.MinSize {
		errs = append(errs, fmt.Errorf("--history-size is %s, and must be at least 1Mi", o.Size.String()))
	}
	if file, err := os.Stat(o.Dir); err == nil && !file.IsDir() {
		errs = append(errs, fmt.Errorf("--history-dir %s is a file, and must be a folder", o.Dir))
	} else if o.Dir == "~" || strings.HasPrefix(o.Dir, "~/") {
		errs = append(errs, fmt.Errorf("--history-dir %s starts with a ~ that no shell has expanded: write $HOME in its place", o.Dir))
	}
	if defaults := NewHistoryOptions(); o.Dir == "" && (o.Retention != defaults.Retention || !o.Size.Equal(defaults.Size.Quantity)) {
		errs = append(errs, errors.New("--history-retention and --history-size need --history-dir"))
	}
	return errs
}

// recorder returns nil if nothing is to be recorded.
func (o *HistoryOptions) recorder(problem func(error)) *history.Recorder {
	if o.Dir == "" {
		return nil
	}
	return history.New(history.Options{Dir: o.Dir, Retention: time.Duration(o.Retention), Size: o.Size.Value(), Problem: problem})
}

// size is a flag's number of bytes.
type size struct{ resource.Quantity }

func (*size) Type() string { return "quantity" }

func (s *size) Set(text string) error {
	parsed, ok := quantity.Parse(text)
	if s.Quantity = parsed; !ok {
		return errors.New("it must be a Kubernetes quantity, such as 500Mi, 10Gi or 10G")
	}
	return nil
}

const day = 24 * time.Hour

// days is a flag's duration, which may also be written in days.
type days time.Duration

func (*days) Type() string { return "duration" }

func (d *days) String() string {
	if *d > 0 && time.Duration(*d)%day == 0 {
		return fmt.Sprint(int64(time.Duration(*d)/day), "d")
	}
	return time.Duration(*d).String()
}

func (d *days) Set(text string) error {
	var rest time.Duration
	count, after, hasDays := strings.Cut(text, "d")
	if !hasDays {
		count, after = "0", text
	}
	whole, err := strconv.ParseFloat(count, 64)
	if err == nil && after != "" {
		rest, err = time.ParseDuration(after)
	}
	if err != nil || !(whole >= 0 && whole <= 36500) || rest < 0 {
		return errors.New("it must be a duration of at most 100 years, such as 90m, 36h or 7d")
	}
	*d = days(time.Duration(whole*float64(day)) + rest)
	return nil
}
