pub(crate) fn before(_: crate::disk::Operation, _: &std::path::Path) -> std::io::Result<()> {
    Ok(())
}
