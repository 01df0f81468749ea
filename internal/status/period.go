package status

import (
	"errors"
	"regexp"
	"strconv"
	"time"

	"github.com/nodewake/nodewake/internal/cloud"
)

const day = 24 * time.Hour

// Period is the time that the histories cover. It ends at the report's time.
type Period struct {
	From time.Time `json:"from"`
	// Shortened is set if more was asked for than the six weeks that AWS keeps.
	Shortened bool `json:"shortened,omitempty"`
}

func newPeriod(length time.Duration, now time.Time) *Period {
	if length == 0 {
		return nil
	}
	from := now.Add(-min(length, cloud.ActivityRetention))
	return &Period{From: from.UTC().Truncate(time.Second), Shortened: length > cloud.ActivityRetention}
}

var daysOrWeeks = regexp.MustCompile(`[0-9.]+[dw]`)

// ParseSince reads a length of time as Go does, with the further units d for days and w for weeks.
func ParseSince(value string) (time.Duration, error) {
	inHours := daysOrWeeks.ReplaceAllStringFunc(value, func(term string) string {
		count, err := strconv.ParseFloat(term[:len(term)-1], 64)
		if err != nil {
			return term
		}
		if term[len(term)-1] == 'w' {
			count *= 7
		}
		return strconv.FormatFloat(count*day.Hours(), 'f', -1, 64) + "h"
	})
	length, err := time.ParseDuration(inHours)
	if err != nil || length < time.Second {
		return 0, errors.New("want a length of time such as 90m, 12h, 7d or 2w")
	}
	return length, nil
}
