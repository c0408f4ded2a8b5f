# PyPI's pyspark has no entry point for an image. Spark says all that an executor needs in its pod's environment.
options=()
for ((n = 0; ; n++)); do
    name=SPARK_JAVA_OPT_$n
    [[ -v $name ]] || break
    options+=("${!name}")
done
exec java "${options[@]}" "-Xmx$SPARK_EXECUTOR_MEMORY" -XX:TieredStopAtLevel=1 -cp "$SPARK_HOME/jars/*" \
    org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend \
    --app-id "$SPARK_APPLICATION_ID" --driver-url "$SPARK_DRIVER_URL" \
    --executor-id "$SPARK_EXECUTOR_ID" --resourceProfileId "$SPARK_RESOURCE_PROFILE_ID" \
    --podName "$SPARK_EXECUTOR_POD_NAME" --hostname "$SPARK_EXECUTOR_POD_IP" --cores "$SPARK_EXECUTOR_CORES"
