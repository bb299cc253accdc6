package cache

import "iter"

// sourced pairs an address or a listener with the part that it came from.
type sourced[T any] struct {
	item T
	from *shardedPart
}

// interleave joins the shards' items, and spreads each cluster's evenly over the list. So any run of
// records cut from it, and any client that takes the first few, sees the clusters in proportion.
func interleave[T any](byShard iter.Seq[[]sourced[T]], clusters int) []T {
	sizes := make([]int, clusters)
	total := 0
	for fromShard := range byShard {
		total += len(fromShard)
		for i := range fromShard {
			sizes[fromShard[i].from.clusterIndex]++
		}
	}
	if total == 0 {
		return nil
	}
	places := spread(sizes, total)
	joined := make([]T, total)
	for fromShard := range byShard {
		for i := range fromShard {
			cluster := fromShard[i].from.clusterIndex
			joined[places[cluster][0]] = fromShard[i].item
			places[cluster] = places[cluster][1:]
		}
	}
	return joined
}

// spread returns the places in the list for each cluster's items. It is a counting sort by the place that each would ideally have.
func spread(sizes []int, total int) [][]int32 {
	places := make([][]int32, len(sizes))
	// next has, for each ideal place, the first real place that is still free.
	next := make([]int32, total+1)
	for cluster, size := range sizes {
		places[cluster] = make([]int32, size)
		step := float64(total) / float64(size)
		for i := range size {
			ideal := int32((float64(i) + 0.5) * step)
			places[cluster][i] = ideal
			next[ideal+1]++
		}
	}
	for i := range total {
		next[i+1] += next[i]
	}
	for _, own := range places {
		for i, ideal := range own {
			own[i] = next[ideal]
			next[ideal]++
		}
	}
	return places
}
