package pack_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/provision/pack"
)

var sizes = []pack.Size{{Room: pack.Amounts{20}, Price: 2}, {Room: pack.Amounts{40}, Price: 4}, {Room: pack.Amounts{80}, Price: 8}}

func items(needs ...int64) (all []pack.Item) {
	for _, need := range needs {
		item := pack.Item{Need: pack.Amounts{need}}
		for i := range sizes {
			if sizes[i].Room.Holds(&item.Need) {
				item.Fits = item.Fits.With(i)
			}
		}
		all = append(all, item)
	}
	return all
}

func TestPrice(t *testing.T) {
	const all = 0b111
	awkward := slices.Repeat([]int64{11}, 8)
	assert.EqualValues(t, 16, pack.NewProblem(sizes, items(awkward...), 0).Price(all, 0))
	assert.EqualValues(t, 10, pack.NewProblem(sizes, items(awkward...), 0).Price(all, 2), "seven share a node, and the last one's shrinks")
	assert.EqualValues(t, 8, pack.NewProblem(sizes, items(awkward...), 1).Price(all, 2), "one node is paid for")
	assert.EqualValues(t, 8, pack.NewProblem(sizes, items(30, 11), 0).Price(0b101, 0), "a pod too large for the favoured size takes the next usable")
	assert.Zero(t, pack.NewProblem(sizes, items(90), 0).Price(all, 2))
}

func TestPriceLiesBetweenPerfectAndHalfFullNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		needs := rapid.SliceOfN(rapid.Int64Range(1, 80), 1, 60).Draw(t, "needs")
		var sum int64
		for _, need := range needs {
			sum += need
		}
		room := 10 * pack.NewProblem(sizes, items(needs...), 0).Price(0b111, rapid.IntRange(0, 2).Draw(t, "favoured"))
		assert.GreaterOrEqual(t, room, sum)
		assert.LessOrEqual(t, room, 2*sum+80)
	})
}

func TestAnAbsurdRequestFitsNoNode(t *testing.T) {
	axes := pack.AxesOf(nil)
	room := axes.Of(fit.Requests{"memory": resource.MustParse("32Ti")}.Of)
	assert.False(t, room.Holds(new(axes.Of(fit.Requests{"memory": resource.MustParse("7Ei")}.Of))))
}
