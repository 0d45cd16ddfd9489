package record

import "slices"

// OtherDestinations returns the destinations that are named under none of DeliveredTo, DeniedTo and FailedTo.
func (im Impact) OtherDestinations() []string {
	named := slices.Concat(im.DeliveredTo.Names, im.DeniedTo.Names, im.FailedTo.Names)
	return slices.DeleteFunc(slices.Clone(im.Destinations), func(d string) bool { return slices.Contains(named, d) })
}
