package registrar

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodewake/nodewake/internal/registration"
)

// stampAnnotation holds two digests, as INTENT.ENTRIES. The first is of all the entries that the last writer's
// config asks for, and the second of those that it wrote. They tell another replica's write from an edit by hand.
const stampAnnotation = "nodewake.io/registration"

// configLag is how long a replica lets another's entries stand. The kubelet takes up to
// about 90 seconds to hand a changed ConfigMap to every pod.
const configLag = 2 * time.Minute

// entries is a list of webhooks, without CA bundles unless it comes from withBundle.
type entries []admissionv1.MutatingWebhook

func (e entries) withBundle(bundle []byte) entries {
	e = slices.Clone(e)
	for i := range e {
		e[i].ClientConfig.CABundle = bundle
	}
	return e
}

func (e entries) encode() []byte {
	data, _ := json.Marshal(e) // API types always encode.
	return data
}

func (e entries) digest() string {
	sum := sha256.Sum256(e.encode())
	return fmt.Sprintf("%x", sum[:8])
}

// intent is what one config asks for.
type intent struct {
	// open fails open, and covers every pod by itself. all adds the entries that fail closed.
	open, all entries
	digest    string
}

// observed is what the planner reads from the live configuration.
type observed struct {
	entries entries
	stamp   string
	// author is the digest of the intent behind the entries, and empty if they were edited.
	author string
}

func observe(live *admissionv1.MutatingWebhookConfiguration) observed {
	o := observed{entries: entries(live.Webhooks).withBundle(nil), stamp: live.Annotations[stampAnnotation]}
	if author, written, _ := strings.Cut(o.stamp, "."); written == o.entries.digest() {
		o.author = author
	}
	return o
}

// liveBundle gathers the CAs of all entries, which differ only after an edit.
func liveBundle(live *admissionv1.MutatingWebhookConfiguration) []byte {
	var bundles [][]byte
	for _, entry := range live.Webhooks {
		bundles = append(bundles, entry.ClientConfig.CABundle)
	}
	return bytes.Join(slices.CompactFunc(bundles, bytes.Equal), []byte("\n"))
}

// planner decides whose entries should be live. A replica writes its own when its config
// is new to it, and after an edit. When another replica then writes different ones, that
// replica has the newer config, so this one waits for its own config to follow.
type planner struct {
	registered string    // the last of this replica's intents that has been live
	awaited    string    // the other replica's intent that it lets stand
	since      time.Time // and since when
}

// plan is what the configuration should hold.
type plan struct {
	entries entries
	stamp   string
	// complete is false while another replica's entries stand, and while the entries that fail closed wait for a probe.
	complete bool
}

// saw must also be told of this replica's own writes: another may overwrite one before it
// is read back, and two replicas that never see their own entries would overwrite each other for ever.
func (p *planner) saw(want intent, live observed) {
	if live.author == want.digest {
		p.registered, p.awaited = want.digest, ""
	}
}

// next calls reachable only when the answer decides whether to start failing closed.
func (p *planner) next(want intent, live observed, now time.Time, reachable func() bool) plan {
	p.saw(want, live)
	ours := live.author == want.digest
	if !ours && live.author != "" && p.registered == want.digest {
		if p.awaited != live.author {
			p.awaited, p.since = live.author, now
		}
		if now.Sub(p.since) < configLag {
			return plan{entries: live.entries, stamp: live.stamp}
		}
	}

	chosen := want.open
	if len(want.all) > len(want.open) && (failsClosedAt(live.entries, want.all[0].ClientConfig) || ours && reachable()) {
		chosen = want.all
	}
	return plan{entries: chosen, stamp: want.digest + "." + chosen.digest(), complete: len(chosen) == len(want.all)}
}

// failsClosedAt reports whether a replica has already proved the path to endpoint. The
// proof outlasts restarts that way, and an outage never turns Fail back into Ignore.
func failsClosedAt(live entries, endpoint admissionv1.WebhookClientConfig) bool {
	return slices.ContainsFunc(live, func(entry admissionv1.MutatingWebhook) bool {
		return strings.HasSuffix(entry.Name, registration.FailClosedSuffix) && equality.Semantic.DeepEqual(entry.ClientConfig, endpoint)
	})
}
