package kube

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A list in Kubernetes' protobuf is a prefix and an envelope, one field of which holds the list.
const (
	protobufPrefix = "k8s\x00"

	envelopeContent protowire.Number = 2
	listMetadata    protowire.Number = 1
	listItem        protowire.Number = 2
)

// readList passes on one encoded item at a time, where client-go would hold them all, twice, and then all decoded.
// An item's bytes last only for the call.
func readList(body io.Reader, each func(item []byte) error) (meta metav1.ListMeta, err error) {
	envelope := bufio.NewReaderSize(body, 64<<10)
	if prefix, err := envelope.Peek(len(protobufPrefix)); string(prefix) != protobufPrefix {
		return meta, errors.Join(errors.New("the answer is not in Kubernetes' protobuf"), err)
	}
	_, _ = envelope.Discard(len(protobufPrefix)) // They have just been read.

	var value bytes.Buffer
	var found bool
	err = eachField(envelope, func(number protowire.Number, content io.Reader) error {
		if number != envelopeContent {
			return nil
		}
		found = true
		return eachField(bufio.NewReader(content), func(number protowire.Number, content io.Reader) error {
			value.Reset()
			switch _, err := value.ReadFrom(content); {
			case err != nil:
				return err
			case number == listMetadata:
				return meta.Unmarshal(value.Bytes())
			case number == listItem:
				return each(value.Bytes())
			default:
				return nil
			}
		})
	})
	if err == nil && !found {
		err = io.ErrUnexpectedEOF
	}
	return meta, err
}

// eachField reads a message whose fields all have a length. What visit leaves of one is skipped.
func eachField(message *bufio.Reader, visit func(protowire.Number, io.Reader) error) error {
	for {
		tag, err := binary.ReadUvarint(message)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		number, kind := protowire.DecodeTag(tag)
		length, err := binary.ReadUvarint(message)
		if err == nil && kind != protowire.BytesType {
			err = fmt.Errorf("field %d of the answer has wire type %d", number, kind)
		}
		content := &io.LimitedReader{R: message, N: int64(length)}
		if err == nil {
			err = visit(number, content)
		}
		if err == nil {
			_, err = io.CopyN(io.Discard, content, content.N)
		}
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
	}
}
