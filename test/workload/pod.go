// Package workload generates pods for benchmarks. They are about 6.3 KB of JSON each, managed fields included, and
// differ as real ones do. The same numbers always give the same pod, so nothing needs storing to check an answer.
package workload

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"
)

// How a member's pods are grouped. The groups are the same size however many pods there are, once there are MinPods.
const (
	PodsPerApp       = 10
	PodsPerNamespace = 50
	PodsPerNode      = 30
	MinPods          = PodsPerApp * PodsPerNode
)

const (
	// AppLabel holds Pod.App.
	AppLabel = "app"
	// ChangeAnnotation holds Pod.Change.
	ChangeAnnotation = "change"
	// Marker occurs once in the JSON of every pod.
	Marker = `"podIP":"`
)

// Pod names one state of one pod. Every member runs the same apps, under pod and node names of its own.
type Pod struct {
	Member, Index int
	// Change is zero for a pod that has not changed. The resourceVersion is one more.
	Change int
	// Step counts the changes that a kubelet has made to its status. Once it has made one, ChangeAnnotation stays 0.
	Step int
	// Distinct makes it the only pod of a Job. See makeDistinct for what it then shares with no other pod.
	Distinct bool
}

func (p Pod) app() int  { return p.Index / PodsPerApp }
func (p Pod) node() int { return p.Index/MinPods*PodsPerApp + p.Index%PodsPerApp }

// Namespace returns the pod's namespace.
func (p Pod) Namespace() string { return string(appendNamespace(nil, p)) }

// Name returns the pod's name.
func (p Pod) Name() string { return string(appendName(nil, p)) }

// UID returns the pod's UID.
func (p Pod) UID() string { return string(appendUID(nil, p.random(saltUID))) }

// App returns the name of the pod's Deployment, or of the app that its Job belongs to.
func (p Pod) App() string { return string(appendApp(nil, p)) }

// Node returns the name of the pod's node.
func (p Pod) Node() string { return string(appendNode(nil, p)) }

// AppendJSON appends the pod as an item of a list: without kind and apiVersion.
func (p Pod) AppendJSON(dst []byte) []byte { return p.report().object.fill(dst, p) }

// AppendCells appends the pod's cells under Columns, as a JSON array.
func (p Pod) AppendCells(dst []byte) []byte { return p.report().cells.fill(dst, p) }

func (p Pod) template() *template {
	if p.Distinct {
		return distinctTemplates()[p.app()%templateCount]
	}
	return templates()[p.app()%templateCount]
}

// Salts keep the random values of one pod apart. Those of its containers follow saltContainer.
const (
	saltUID = iota
	saltName
	saltOwner
	saltRevision
	saltNode
	saltVolume
	saltCreated
	saltTemplate
	saltContainer
	// Those of its steps and of its restarts take turns from saltStep on.
	saltStep = 100
)

func (p Pod) random(salt int) rand.PCG { return seeded(p.Member, p.Index, salt) }

func seeded(member, index, salt int) rand.PCG {
	const golden = 0x9e3779b97f4a7c15 // spreads small numbers over all the bits
	return *rand.NewPCG(uint64(member<<16+salt+1)*golden, uint64(index+1)*golden)
}

const (
	hexDigits = "0123456789abcdef"
	// nameDigits are those of Kubernetes's generated names.
	nameDigits = "bcdfghjklmnpqrstvwxz2456789"
)

func appendRandom(dst []byte, source *rand.PCG, digits string, n int) []byte {
	var bits uint64
	for i := range n {
		if i%8 == 0 {
			bits = source.Uint64()
		}
		dst, bits = append(dst, digits[int(bits&0xff)*len(digits)>>8]), bits>>8
	}
	return dst
}

func appendID(dst []byte, source rand.PCG, digits string, n int) []byte {
	return appendRandom(dst, &source, digits, n)
}

func appendUID(dst []byte, source rand.PCG) []byte {
	for _, n := range [...]int{8, 4, 4, 4, 12} {
		dst = append(appendRandom(dst, &source, hexDigits, n), '-')
	}
	return dst[:len(dst)-1]
}

func appendNamespace(dst []byte, p Pod) []byte {
	return fmt.Appendf(dst, "team-%04d", p.Index/PodsPerNamespace)
}

func appendApp(dst []byte, p Pod) []byte {
	return strconv.AppendInt(append(append(dst, appNames()[p.app()%templateCount]...), '-'), int64(p.app()), 10)
}

func appendRevision(dst []byte, p Pod) []byte {
	if p.Distinct {
		return appendID(dst, p.random(saltRevision), nameDigits, 10)
	}
	return appendID(dst, seeded(0, p.app(), saltRevision), nameDigits, 10)
}

func appendOwner(dst []byte, p Pod) []byte {
	return appendRevision(append(appendApp(dst, p), '-'), p)
}

// appendName ends with a digit that no other replica has, so that names never collide within a member.
func appendName(dst []byte, p Pod) []byte {
	dst = appendID(append(appendOwner(dst, p), '-'), p.random(saltName), nameDigits, 4)
	return append(dst, nameDigits[p.Index%PodsPerApp])
}

func appendNode(dst []byte, p Pod) []byte {
	return appendID(append(dst, "pool-general-"...), seeded(p.Member, p.node(), saltNode), hexDigits, 12)
}

func appendAddress(dst []byte, network, host int) []byte {
	dst = append(dst, "10"...)
	for _, part := range [...]int{network + host>>16, host >> 8, host} {
		dst = strconv.AppendInt(append(dst, '.'), int64(part&0xff), 10)
	}
	return dst
}

// appendTime appends the moment that is some seconds after the pod's creation, which is within a month of 2025.
func appendTime(dst []byte, p Pod, seconds int) []byte {
	const start, month = 1748736000, 30 * 24 * 3600
	source := p.random(saltCreated)
	return time.Unix(start+int64(source.Uint64()%month)+int64(seconds), 0).UTC().AppendFormat(dst, time.RFC3339)
}
