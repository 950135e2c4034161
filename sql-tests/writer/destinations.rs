//! What the writer refuses to replace.

use super::{compact, put_days, tree};
use crate::support::command::{fails, succeeds};
use crate::support::place::Place;

async fn place() -> Place {
    let place = Place::local();
    put_days(&place, "source", 2, 100).await;
    put_days(&place, "out", 2, 0).await;
    place
}

/// Checks that the write fails with `words`, and changes nothing.
#[track_caller]
fn refuses(place: &Place, destination: &str, flags: &[&str], words: &str) {
    let before = tree(&place.path(""));
    let message = fails(compact(place, "source", destination).args(flags), 1);
    assert!(message.contains(words), "{message}");
    assert_eq!(tree(&place.path("")), before);
}

#[tokio::test]
async fn an_existing_destination_needs_overwrite() {
    let place = place().await;
    place.write("out/_SUCCESS", "");
    refuses(&place, "out", &[], "--overwrite");
    succeeds(compact(&place, "source", "out").arg("--overwrite"));
    assert!(!tree(&place.path("out")).concat().contains("from-0"));
}

#[tokio::test]
async fn other_files_are_never_replaced() {
    let place = place().await;
    place.write("out/day=1/notes.txt", "keep me");
    refuses(&place, "out", &["--overwrite"], "day=1/notes.txt");
}

#[tokio::test]
async fn partitions_that_the_new_data_lacks_are_never_lost() {
    let place = place().await;
    put_days(&place, "out", 3, 50).await;
    refuses(&place, "out", &["--overwrite"], "day=2");
}

#[tokio::test]
async fn the_source_is_never_touched() {
    let place = place().await;
    std::os::unix::fs::symlink("source", place.path("alias")).unwrap();
    for destination in
        ["source", "source/", "source/day=0", "source/new", ".", "alias", "out/../source"]
    {
        refuses(&place, destination, &["--overwrite"], "overlaps the source");
    }
}

#[tokio::test]
async fn two_writers_cannot_interleave() {
    let place = place().await;
    place.write(".out.marquetry/lock", "");
    let lock = std::fs::File::open(place.path(".out.marquetry/lock")).unwrap();
    lock.lock().unwrap();
    refuses(&place, "out", &["--overwrite"], "another writer");
}

#[tokio::test]
async fn a_source_that_fails_late_leaves_the_old_data() {
    let place = place().await;
    let mut bytes = std::fs::read(place.path("source/day=1/from-100.parquet")).unwrap();
    bytes[4..40].fill(0xff);
    place.write("source/day=1/from-100.parquet", bytes);
    refuses(&place, "out", &["--overwrite"], "day=1/from-100.parquet");
}

#[tokio::test]
async fn data_that_a_cut_off_swap_set_aside_is_never_cleared_away() {
    let place = place().await;
    let old = tree(&place.path("out"));
    std::fs::create_dir(place.path(".out.marquetry")).unwrap();
    std::fs::rename(place.path("out"), place.path(".out.marquetry/old")).unwrap();

    // Another program has written to the destination since, so the old data cannot go back.
    put_days(&place, "out", 1, 500).await;
    let message = fails(compact(&place, "source", "out").arg("--overwrite"), 1);
    assert!(message.contains(".out.marquetry/old"), "{message}");
    assert_eq!(tree(&place.path(".out.marquetry/old")), old);

    std::fs::remove_dir_all(place.path("out")).unwrap();
    std::fs::create_dir(place.path("out")).unwrap();
    assert!(fails(&mut compact(&place, "source", "out"), 1).contains("--overwrite"));
    assert_eq!(tree(&place.path("out")), old);
}

#[tokio::test]
async fn rows_are_not_sorted_by_a_column_that_turned_to_text() {
    let place = place().await;
    let text = crate::support::files::batch("SELECT 'none' AS id").await;
    place.put("source/day=2/text.parquet", crate::support::files::parquet(&text, "")).await;
    refuses(&place, "new", &["--sort-by", "id"], "text.parquet");
}
