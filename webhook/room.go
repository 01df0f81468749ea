package webhook

import (
	"bytes"

	json "github.com/goccy/go-json"
	"github.com/goccy/go-json/jsontext"
	"k8s.io/apimachinery/pkg/api/validation"
)

// hasRoom reports whether the API server would take the reviewed pod with these annotations added.
func hasRoom(body []byte, annotations map[string]string) bool {
	room := validation.TotalAnnotationSizeLimitB
	for key, value := range annotations {
		room -= len(key) + len(value)
	}
	if len(annotations) == 0 || len(body) <= room {
		return true
	}
	var measured review[struct {
		Metadata struct {
			Annotations textLength `json:"annotations"`
		} `json:"metadata"`
	}]
	return json.Unmarshal(body, &measured) == nil && int(measured.Request.Object.Metadata.Annotations) <= room
}

// textLength is the length of a map's keys and values together. It is taken without building the map, which may be huge.
type textLength int

func (n *textLength) UnmarshalJSON(data []byte) error {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	for {
		token, err := tokens.ReadToken()
		if token.Kind() == '"' {
			*n += textLength(len(token.String()))
		}
		if err != nil || tokens.StackDepth() == 0 {
			return err
		}
	}
}
