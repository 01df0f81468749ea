package tagplan

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nodewake/nodewake/internal/cloud"
)

// MarkerKey is the tag that records which of an ASG's tags are nodewake's.
const MarkerKey = "nodewake.io/owned"

// A marker is "1:", four digits each for the instance type and the launch settings, ":", and five digits
// for each key. A key's digits hold 28 bits of its SHA-256 and 2 bits of ownership. With 49 keys, the most
// that can stand beside the marker, it is exactly as long as a tag's value may be.
const (
	markerVersion = "1"
	digits        = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	digitBits     = 6
	stampDigits   = 4
	stampBits     = stampDigits * digitBits
	entryDigits   = 5
	ownershipBits = 2
)

// ownership is how a tag came to be ours.
type ownership uint32

const (
	foreign ownership = iota
	// written tags can be worked out again at any time.
	written
	// learned tags hold exactly what nodes showed.
	learned
	// adopted tags were there before us, and stay after us.
	adopted
)

type keyHash uint32

// stamp identifies the instance type and launch settings that values were learned from.
type stamp struct {
	instanceType, launch uint32
}

type marker struct {
	stamp
	keys map[keyHash]ownership
}

func hash(text string, bits int) uint32 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint32(sum[:]) >> (32 - bits)
}

func hashKey(tag string) keyHash { return keyHash(hash(tag, entryDigits*digitBits-ownershipBits)) }

func stampOf(g *cloud.Group) stamp {
	var instanceType string
	if t := g.Type(); t != nil {
		instanceType = t.Name
	}
	var launch []string
	for _, l := range []*cloud.Launch{g.Launch, g.OwnLaunch} {
		if l != nil {
			launch = append(launch, fmt.Sprintf("%s/%s/%d", l.ID, l.Name, l.Version))
		}
	}
	if g.Nodegroup != nil {
		launch = append(launch, aws.ToString(g.Nodegroup.ReleaseVersion))
	}
	return stamp{instanceType: hash(instanceType, stampBits), launch: hash(strings.Join(launch, ","), stampBits)}
}

func (m marker) ownership(tag string) ownership { return m.keys[hashKey(tag)] }

// String encodes the marker. It is empty if no tag is owned, and is then not written.
func (m marker) String() string {
	if len(m.keys) == 0 {
		return ""
	}
	entries := make([]string, 0, len(m.keys))
	for key, owned := range m.keys {
		entries = append(entries, encode(uint32(key)<<ownershipBits|uint32(owned), entryDigits))
	}
	slices.Sort(entries)
	return markerVersion + ":" + encode(m.instanceType, stampDigits) + encode(m.launch, stampDigits) + ":" + strings.Join(entries, "")
}

// readMarker reads the marker among an ASG's tags. With none, nothing is owned.
func readMarker(tags map[string]string) (marker, error) {
	m := marker{keys: map[keyHash]ownership{}}
	text, ok := tags[MarkerKey]
	if !ok {
		return m, nil
	}
	// Guessing at ownership could remove someone else's tag, or forget what was learned.
	garbled := fmt.Errorf("tag %s is garbled or from a newer nodewake, so the group is left as it is; "+
		"upgrade, or delete that tag and the node-template tags that nodewake wrote", MarkerKey)
	parts := strings.Split(text, ":")
	if len(parts) != 3 || parts[0] != markerVersion || len(parts[1]) != 2*stampDigits || len(parts[2])%entryDigits != 0 ||
		strings.Trim(parts[1]+parts[2], digits) != "" {
		return marker{}, garbled
	}
	m.instanceType, m.launch = decode(parts[1][:stampDigits]), decode(parts[1][stampDigits:])
	for entries := parts[2]; entries != ""; entries = entries[entryDigits:] {
		entry := decode(entries[:entryDigits])
		owned := ownership(entry & (1<<ownershipBits - 1))
		if owned == foreign {
			return marker{}, garbled
		}
		m.keys[keyHash(entry>>ownershipBits)] = owned
	}
	return m, nil
}

func encode(value uint32, length int) string {
	text := make([]byte, length)
	for i := range slices.Backward(text) {
		text[i] = digits[value%uint32(len(digits))]
		value >>= digitBits
	}
	return string(text)
}

func decode(text string) uint32 {
	var value uint32
	for _, digit := range text {
		value = value<<digitBits | uint32(strings.IndexRune(digits, digit))
	}
	return value
}
