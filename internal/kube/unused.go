package kube

import "google.golang.org/protobuf/encoding/protowire"

// unused names fields of a protobuf message: whole where the entry is nil, and otherwise the parts that it names.
// They are the bulk of an object, and not worth decoding only to be trimmed.
type unused map[protowire.Number]unused

var (
	// managedFields
	unusedInMetadata = unused{17: nil}
	// command, args, ports, env, volumeMounts, livenessProbe, readinessProbe, securityContext
	unusedInContainer = unused{3: nil, 4: nil, 6: nil, 7: nil, 9: nil, 10: nil, 11: nil, 15: nil}
	// volumes' projected source, containers, initContainers
	unusedInPodSpec = unused{1: {2: {26: nil}}, 2: unusedInContainer, 20: unusedInContainer}
	// metadata, spec, and the status of containers and of initContainers
	unusedInPod = unused{1: unusedInMetadata, 2: unusedInPodSpec, 3: {8: nil, 10: nil}}
	// metadata, and the status of images
	unusedInNode = unused{1: unusedInMetadata, 3: {8: nil}}
)

// strip drops the fields from an encoded message, in place. What is malformed is left for the decoder to refuse.
func (u unused) strip(message []byte) []byte {
	kept := message[:0]
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return append(kept, message...)
		}
		switch parts, named := u[number]; {
		case !named || kind != protowire.BytesType:
			kept = append(kept, message[:length]...)
		case parts != nil:
			_, _, tag := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tag:])
			value = parts.strip(value)
			kept = protowire.AppendBytes(append(kept, message[:tag]...), value)
		}
		message = message[length:]
	}
	return kept
}
