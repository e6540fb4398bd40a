package workload

import (
	"strconv"
	"strings"
)

// form is JSON text with blanks. Filling one in is some ten times cheaper than encoding a pod, which lets one
// process stand in for a hundred members.
type form []piece

type piece struct {
	text  string
	blank func([]byte, Pod) []byte // nil after the last text
}

// parseForm reads text in which a blank is written ~name~, or ~name:number~.
func parseForm(text string) form {
	var f form
	for text != "" {
		var p piece
		var name string
		p.text, text, _ = strings.Cut(text, "~")
		if name, text, _ = strings.Cut(text, "~"); name != "" {
			p.blank = blankNamed(name)
		}
		f = append(f, p)
	}
	return f
}

func (f form) fill(dst []byte, p Pod) []byte {
	for _, piece := range f {
		if dst = append(dst, piece.text...); piece.blank != nil {
			dst = piece.blank(dst, p)
		}
	}
	return dst
}

func blankNamed(blank string) func([]byte, Pod) []byte {
	name, number, _ := strings.Cut(blank, ":")
	n, _ := strconv.Atoi(number)
	switch name {
	case "namespace":
		return appendNamespace
	case "name":
		return appendName
	case "app":
		return appendApp
	case "revision":
		return appendRevision
	case "owner":
		return appendOwner
	case "node":
		return appendNode
	case "uid":
		return func(dst []byte, p Pod) []byte { return appendUID(dst, p.random(saltUID)) }
	case "ownerUID":
		return func(dst []byte, p Pod) []byte { return appendUID(dst, seeded(p.Member, p.app(), saltOwner)) }
	case "jobUID":
		return func(dst []byte, p Pod) []byte { return appendUID(dst, p.random(saltOwner)) }
	case "memory":
		return func(dst []byte, p Pod) []byte { return strconv.AppendInt(dst, int64(n)+p.extraMemory(), 10) }
	case "change":
		return func(dst []byte, p Pod) []byte { return strconv.AppendInt(dst, int64(p.Change+n), 10) }
	case "volume":
		return func(dst []byte, p Pod) []byte { return appendID(dst, p.random(saltVolume), nameDigits, 5) }
	case "container":
		return func(dst []byte, p Pod) []byte { return appendID(dst, p.random(saltContainer+n), hexDigits, 64) }
	case "podIP":
		return func(dst []byte, p Pod) []byte { return appendAddress(dst, 64, p.node()<<6+p.app()%PodsPerNode+2) }
	case "hostIP":
		return func(dst []byte, p Pod) []byte { return appendAddress(dst, 0, p.node()+10) }
	case "time":
		return func(dst []byte, p Pod) []byte { return appendTime(dst, p, n) }
	}
	if fill := stepBlank(name, n); fill != nil {
		return fill
	}
	panic("workload: no blank is named " + name)
}
