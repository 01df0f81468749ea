package webhook

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/goccy/go-json/jsontext"
)

// maxItems bounds the JSON values in a review. A limit on the body's size is not
// enough, because an empty container takes three bytes, and hundreds once decoded.
const maxItems = 20_000

var errTooManyItems = fmt.Errorf("it has over %d fields and list items", maxItems)

// uncountedFields can be very long in a real pod. Their items are never decoded.
var uncountedFields = []string{"args", "command", "env", "envFrom", "fieldsV1", "volumeMounts"}

// checkItems fails for a review that has too many values to decode.
func checkItems(body []byte) error {
	// Commas separate the items, so nearly every body passes without being parsed.
	if bytes.Count(body, []byte{','}) < maxItems {
		return nil
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true))
	for items := 0; items <= maxItems; {
		token, err := tokens.ReadToken()
		if err != nil || tokens.StackDepth() == 0 {
			return err
		}
		parent, position := tokens.StackIndex(tokens.StackDepth())
		switch isName := parent == '{' && position%2 == 1; {
		case isName && slices.Contains(uncountedFields, token.String()):
			if err := tokens.SkipValue(); err != nil {
				return err
			}
			items++
		case !isName && token.Kind() != '}' && token.Kind() != ']':
			items++
		}
	}
	return errTooManyItems
}
