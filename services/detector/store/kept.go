package store

import "context"

// Keep saves a frame for previews, if it can. Nothing depends on it, so it is not tried again.
func (s *Store) Keep(ctx context.Context, f Frame) {
	// A frame that took most of the room would push out all the others, and then its own first pieces.
	if int64(len(f.Data)) <= s.config.KeptBytes/2 {
		_, _ = s.putOnce(ctx, s.kept, keptSubjects+".frame."+f.Key, nil, f.Data)
	}
}

// Kept returns the frame of the event with this key, or nil if it is not kept.
func (s *Store) Kept(ctx context.Context, key string) ([]byte, error) {
	return s.kept.get(ctx, keptSubjects+".frame."+key)
}
